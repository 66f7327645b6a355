"""One round as the aggregator sees it: an order to every edge, and only their sum back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from flwr.app import Message
from flwr.serverapp import Grid

from cellward.arrays import Floats
from cellward.detector.order import Order, TrainOrder, Work
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.federation.binding import Summing
from cellward.mpc.secure_sum import Opened, SecureSum
from cellward.mpc.weighting import weighted_mean
from cellward.privacy.plan import Plan


@dataclass
class Rounds:
    grid: Grid
    secure_sum: SecureSum
    federation: str
    features: tuple[str, ...]
    summing: Summing = field(default_factory=Summing)
    training: str = ""
    started: float | None = None
    sample: Plan | None = None
    """These two are as in an `Order`."""
    number: int = 0
    """Of the next round. A number is never used twice."""
    record: Callable[..., None] = lambda event, **fields: None
    """Appends to an audit log."""

    def mean(self, work: Work, weights: Floats | None = None) -> Floats:
        """(work.size,) the mean of what the edges release. Only updates are weighted."""
        unweighted = Summing(cohort=self.summing.cohort, engine=self.summing.engine)
        order = Order(
            federation=self.federation,
            round=self.number,
            training=self.training,
            started=self.started,
            sample=self.sample,
            features=self.features,
            summing=self.summing if isinstance(work, TrainOrder) else unweighted,
            work=work,
        )
        self.number += 1
        model = b"" if weights is None else messages.weights_to_bytes(weights)
        return weighted_mean(self.opened(order, model), work.bound, order.summing)

    def opened(self, order: Order, weights: bytes) -> Opened:
        """No order goes out, and so nothing is spent, until all trustees have begun the round."""
        binding = order.binding(weights)
        opened = self.secure_sum.open(binding, self._contributions(order, weights))
        self.record(
            "summed",
            round=order.round,
            task=order.work.task,
            digest=binding.digest,
            edges=opened.edges,
            rejected=dict(opened.rejected),
        )
        return opened

    def replies(self, order: Order, weights: bytes) -> Iterator[Message]:
        yield from self.send(order, weights, dict.fromkeys(self.nodes(), b""))

    def send(
        self,
        order: Order,
        weights: bytes,
        attestations: Mapping[int, bytes],
        seconds: float | None = None,
    ) -> Iterator[Message]:
        """The replies that come within `seconds` from the nodes that have `attestations`."""
        text = order.model_dump_json().encode()
        outgoing = [
            Message(
                messages.pack(order=text, weights=weights, attestations=own), to, messages.ORDER
            )
            for to, own in attestations.items()
        ]
        yield from self.grid.send_and_receive(outgoing, timeout=seconds)

    def nodes(self) -> list[int]:
        return list(self.grid.get_node_ids())

    def _contributions(self, order: Order, weights: bytes) -> Iterator[bytes]:
        for reply in self.replies(order, weights):
            if reply.has_content():
                with suppress(CellwardError):  # A garbled reply costs nothing but itself.
                    yield messages.unpack(reply, "contribution")
