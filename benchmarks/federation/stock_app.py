"""A Flower app whose nodes import torch and hand the model back. It runs from a bundle."""

import json
import time
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

client = ClientApp()
server = ServerApp()


@client.train()
def hand_back(message: Message, context: Context) -> Message:
    import torch  # noqa: F401

    return Message(message.content, reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    while len(nodes := list(grid.get_node_ids())) < int(config["edges"]):
        time.sleep(0.2)
    seconds = []
    for _ in range(int(config["rounds"])):
        content = RecordDict({"model": ConfigRecord({"weights": bytes(4 * int(config["size"]))})})
        start = time.perf_counter()
        replies = list(grid.send_and_receive([Message(content, node, "train") for node in nodes]))
        if sum(reply.has_content() for reply in replies) == len(nodes):
            seconds.append(time.perf_counter() - start)
    draft = Path(f"{config['out']}.draft")
    draft.write_text(json.dumps(seconds))
    draft.rename(str(config["out"]))
