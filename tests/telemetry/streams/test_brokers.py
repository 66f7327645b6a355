import pytest
from kafka import TopicPartition

from cellward.errors import CellwardError
from cellward.telemetry.streams.brokers import Brokers
from servers.broker import USER


def secured(kafka, way):
    if way == "mutual":
        proof = {"certificate": kafka.certificate, "key": kafka.key}
    else:
        proof = {"sasl": way, "user": USER, "password_file": kafka.password_file}
    listener = "mutual" if way == "mutual" else "sasl"
    return Brokers(servers=(kafka.address(listener),), authority=kafka.certificate, **proof)


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-512", "mutual"])
def test_a_message_makes_the_round_trip_over_tls(kafka, way):
    brokers, topic = secured(kafka, way), kafka.topic()
    with brokers.producer() as producer:
        producer.send(topic, b"sample").get(60)
    with brokers.consumer(consumer_timeout_ms=60_000) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        assert next(consumer).value == b"sample"


def test_a_wrong_password_or_an_unknown_authority_is_refused(kafka, tmp_path):
    (tmp_path / "password").write_text("wrong")
    right = secured(kafka, "PLAIN").changed(timeout_seconds=1)
    for fault in ({"password_file": tmp_path / "password"}, {"authority": None, "tls": True}):
        with pytest.raises(CellwardError, match="TLS and SASL"):
            right.changed(**fault).admin()


def test_a_password_never_travels_in_the_clear():
    with pytest.raises(CellwardError, match="in the clear"):
        Brokers.checked(servers=["127.0.0.1:1"], sasl="PLAIN", user="a", password_file="b")
