"""CPU time of all parties together for one sum: the embedded engine against Flower's SecAgg+.

Both run as Flower apps in this process. Neither sends a model down.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any, cast

import numpy as np
from flwr.app import ConfigRecord, Context, Message
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.server.workflow.default_workflows import default_init_params_workflow

from benchmarks.federation.updates import UPDATE, binding, error_of
from cellward.arrays import Floats
from cellward.federation import messages
from cellward.federation.binding import Binding
from cellward.federation.grid import LocalGrid, become_server, context
from cellward.mpc.contribution import Contributor
from cellward.mpc.embedded import embedded_federation
from cellward.mpc.encoding import decode, encode

_TURNS = 3
Round = Callable[[], Floats]


class _CountingGrid(LocalGrid):
    def __init__(self, apps: Sequence[ClientApp]) -> None:
        super().__init__(apps)
        self.trips, self.traffic, self.counting = 0, 0, True

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        # SecAgg+ edits the messages that it gets. Copies share their bytes and cost little.
        outgoing = [deepcopy(message) for message in messages]
        down = self._bytes(outgoing)
        replies = list(super().send_and_receive(outgoing))
        self.trips += self.counting
        self.traffic += down + self._bytes(replies)
        return replies

    def _bytes(self, sent: list[Message]) -> int:
        records = (record for one in sent for record in one.content.config_records.values())
        return sum(len(record.deflate()) for record in records) if self.counting else 0


def measure() -> tuple[dict[str, float], dict[str, Any]]:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    become_server()
    details, ratios = {}, []
    for edges in (10, 100):
        contenders = {"cellward": _cellward(edges), "secaggplus": _secaggplus(edges)}
        figures: dict[str, dict[str, float]] = {}
        for name, (grid, run) in contenders.items():
            error = error_of(run())
            grid.counting = False
            figures[name] = {
                "round_trips": grid.trips,
                "bytes_per_edge": grid.traffic // edges,
                "error": error,
                "cpu_seconds": math.inf,
            }
        for _ in range(_TURNS):
            for name, (_, run) in contenders.items():
                start = time.process_time()
                run()
                seconds = round(time.process_time() - start, 4)
                figures[name]["cpu_seconds"] = min(figures[name]["cpu_seconds"], seconds)
        figures["secaggplus"]["shares"] = _shares(edges)
        ratios.append(figures["secaggplus"]["cpu_seconds"] / figures["cellward"]["cpu_seconds"])
        details[f"{edges} edges"] = figures
    return {"sum_vs_secaggplus": min(ratios)}, details


def _cellward(edges: int) -> tuple[_CountingGrid, Round]:
    def app_of(contributor: Contributor) -> ClientApp:
        def answer(message: Message, _: Context) -> Message:
            terms = Binding.model_validate_json(messages.unpack(message, "order"))
            sealed = contributor.contribute(terms, encode(UPDATE, 1))
            return Message(messages.pack(contribution=sealed), reply_to=message)

        app = ClientApp()
        app.train()(answer)
        return app

    contributors, secure_sum = embedded_federation([f"edge-{n}" for n in range(edges)])
    grid = _CountingGrid([app_of(one) for one in contributors.values()])

    def run() -> Floats:
        terms = binding()
        content = messages.pack(order=terms.model_dump_json().encode())
        replies = grid.send_and_receive(Message(content, n, "train") for n in grid.get_node_ids())
        opened = secure_sum.open(terms, (messages.unpack(one, "contribution") for one in replies))
        return decode(opened.total, 1) / np.float32(edges)

    return grid, run


class _Client(NumPyClient):
    def fit(self, parameters: Any, config: Any) -> tuple[list[Any], int, dict[str, Any]]:
        return [UPDATE], 1, {}


def _shares(edges: int) -> int:
    """About log2 of the edges, and odd. Fewer neighbours make SecAgg+ faster and weaker."""
    return math.ceil(math.log2(edges)) | 1


def _secaggplus(edges: int) -> tuple[_CountingGrid, Round]:
    def client_fn(context: Context) -> Any:
        return _Client().to_client()

    grid = _CountingGrid([ClientApp(client_fn, mods=[secaggplus_mod]) for _ in range(edges)])
    workflow = SecAggPlusWorkflow(_shares(edges), _shares(edges) // 2 + 1, max_weight=1)

    def run() -> Floats:
        strategy = FedAvg(initial_parameters=ndarrays_to_parameters([]))
        server = LegacyContext(context(1), strategy=strategy)
        for node in grid.get_node_ids():
            server.client_manager.register(GridClientProxy(node, grid, grid.run.run_id))
        default_init_params_workflow(grid, server)
        server.state[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: 1})
        workflow(grid, server)
        return cast(Floats, server.state.array_records[MAIN_PARAMS_RECORD].to_numpy_ndarrays()[0])

    return grid, run
