"""One round as the aggregator sees it: an order to every edge, and only their sum back."""

from collections.abc import Iterator
from dataclasses import dataclass

from flwr.app import Message
from flwr.serverapp import Grid

from cellward.arrays import Floats
from cellward.detector.order import CountOrder, Order, TrainOrder
from cellward.federation import messages
from cellward.federation.binding import Binding
from cellward.mpc.encoding import decode
from cellward.mpc.secure_sum import SecureSum


@dataclass
class Rounds:
    grid: Grid
    secure_sum: SecureSum
    federation: str
    features: tuple[str, ...]
    number: int = 0
    """Of the next round. A number is never used twice."""

    def mean(self, work: CountOrder | TrainOrder, weights: Floats | None = None) -> Floats:
        """(work.size,) the mean of what the edges release."""
        order = Order(
            federation=self.federation, round=self.number, features=self.features, work=work
        )
        self.number += 1
        text = order.model_dump_json().encode()
        model = b"" if weights is None else messages.weights_to_bytes(weights)
        binding = Binding(
            federation=order.federation,
            round=order.round,
            digest=messages.digest(text, model),
            size=work.size,
        )
        opened = self.secure_sum.open(binding, self._contributions(text, model))
        return decode(opened.total, work.bound) / len(opened.edges)

    def _contributions(self, order: bytes, weights: bytes) -> Iterator[bytes]:
        outgoing = [
            Message(messages.pack(order=order, weights=weights), node, messages.ORDER)
            for node in self.grid.get_node_ids()
        ]
        for reply in self.grid.send_and_receive(outgoing):
            if reply.has_content():
                yield messages.unpack(reply, "contribution")
