"""The two loops that the edge is measured against. Both return records per second of CPU."""

import json
import time
from collections import defaultdict, deque

import numpy as np
import torch
from kafka import KafkaConsumer, TopicPartition

from benchmarks.stream.load import PARTITIONS
from cellward.detector.model import Model
from cellward.detector.network import Network
from cellward.detector.scaling import scale


def _consumer(address: str, topic: str, records: int, **options: object) -> KafkaConsumer:
    """Placed before the topic's last `records`."""
    consumer = KafkaConsumer(
        bootstrap_servers=address, metrics_enabled=False, enable_auto_commit=False, **options
    )
    partitions = [TopicPartition(topic, number) for number in range(PARTITIONS)]
    consumer.assign(partitions)
    for partition, end in consumer.end_offsets(partitions).items():
        consumer.seek(partition, max(end - records // PARTITIONS - 1, 0))
    return consumer


def bare_consumer(address: str, topic: str, records: int) -> float:
    """Only reads, with the better of the default size of a poll and a large one."""
    rates = []
    for size in (500, 10_000):
        with _consumer(address, topic, records, max_poll_records=size) as consumer:
            began, count = time.process_time(), 0
            while count < records - PARTITIONS:
                count += sum(map(len, consumer.poll(1000).values()))
            rates.append(count / (time.process_time() - began))
    return max(rates)


def per_message(address: str, topic: str, records: int, model: Model) -> float:
    """Parses each message, and scores its subscriber's window with PyTorch."""
    torch.set_num_threads(1)
    network, window = Network(model.architecture, model.weights), model.architecture.window
    idle = [np.zeros(len(model.features), np.float32)] * window
    windows: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(idle, window))
    began = 0.0
    with _consumer(address, topic, 2 * records) as consumer, torch.inference_mode():
        for count, message in enumerate(consumer):
            if count == records // 10:  # The first ones warm up.
                began = time.process_time()
            elif count == records:
                break
            row = json.loads(message.value)
            rows = windows[row["imeisv"]]
            rows.append(scale(np.array([row[name] or 0 for name in model.features], np.float32)))
            float(network(torch.from_numpy(np.stack(rows))[None]))
        return (records - records // 10) / (time.process_time() - began)
