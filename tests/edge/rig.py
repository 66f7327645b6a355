"""One real edge and three real trustees in this process, with the test as their aggregator."""

from types import SimpleNamespace

from flwr.app import Message

from cellward.detector import presets
from cellward.detector.offer import Offer
from cellward.detector.order import CountOrder, Order, TrainOrder
from cellward.detector.terms import Enquiry, Terms
from cellward.edge.recovery import LEDGER
from cellward.edge.service import EdgeSettings, edge_app
from cellward.edge.source import FileSource
from cellward.federation import messages
from cellward.federation.audit import AUDIT_LOG, entries
from cellward.federation.binding import Summing
from cellward.federation.counter import RoundCounter
from cellward.federation.grid import become_server, context
from cellward.federation.journal import Journal
from cellward.federation.keys import TLS_KEY, sealing_key, signing_key, tls_key
from cellward.federation.kit import Kit
from cellward.federation.provision import Layout, provision
from cellward.mpc.attestation import RunningTotals
from cellward.mpc.engine import EmbeddedEngine
from cellward.mpc.secure_sum import SecureSum
from cellward.mpc.trustee import Trustee
from cellward.mpc.weighting import weighted_mean
from cellward.privacy.ledger import Ledger
from cellward.privacy.plan import Plan
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame

FEATURES = ("down", "retries", "up")
PRESET = presets.preset("default", 3, 6)
WEIGHTS = PRESET.architecture.initial_weights(0).tobytes()
PLAN = Plan(unit="subscriber", clip=0.1, noise_multiplier=20)
TRAIN = TrainOrder(
    plan=PLAN, architecture=PRESET.architecture, recipe=PRESET.recipe, expected=40, noise=0.1
)


def count(noise):
    return CountOrder(plan=PLAN.changed(clip=1, noise_multiplier=noise), window=6)


class Refused(Exception):
    """With the reason that the aggregator is given."""


class Rig:
    """The edge is north, one of three on the roster. The trustees sum it alone."""

    def __init__(self, folder, table):
        self.kits, self.state = folder / "kits", folder / "kits" / "north" / "state"
        provision(self.kits, Layout(federation="f", edges=("north", "south", "west")))
        self.rows, self.round = table, 0
        self.trustees = [self.trustee(seat) for seat in range(3)]
        become_server()

    def trustee(self, seat):
        kit = self.kits / f"trustee-{seat + 1}"

        def roster():
            edges = (path.parent for path in self.kits.glob("*/edge.toml"))
            return {edge.name: signing_key(edge).public_key() for edge in edges}

        return Trustee(
            federation="f",
            seat=seat,
            key=sealing_key(kit),
            roster=roster,
            cohort=1,
            rounds=RoundCounter(),
            engine=EmbeddedEngine(),
            totals=RunningTotals(kit / "totals.json"),
        )

    def start(self, period_hours=24, check=None, files=None, **policy):
        """Also a restart. With `files` the edge reads those, and not `rows`."""
        self.settings = EdgeSettings.read(self.kits / "north" / "edge.toml").changed(
            period_hours=period_hours,
            check=check or {},
            policy={"reply_seconds": 0.001, "cohort": 2} | policy,
        )
        self.state.mkdir(exist_ok=True)
        self.kit, self.journal = Kit(self.settings), Journal(self.state)
        source = FileSource(files, self.journal) if files else SimpleNamespace(read=self.read)
        self.app = edge_app(self.settings, self.kit, self.journal, source)
        return self

    def read(self):
        return read_frame(self.rows, Columns(features=FEATURES, max_gap=15))

    def order(self, work=TRAIN, **changes):
        self.round += 1
        fields = {"federation": "f", "features": FEATURES, "summing": Summing(cohort=3)}
        return Order(round=self.round, work=work, **fields | changes)

    def attestations(self, binding):
        lines = []
        for seat, trustee in enumerate(self.trustees):
            trustee.begin(binding)
            key = tls_key(self.kits / f"trustee-{seat + 1}" / TLS_KEY)
            own = [one for one in trustee.attestations(binding.round) if one.edge == "north"]
            lines.append(own[0].signed(key) if own else b"")
        return b"\n".join(lines)

    def ask(self, work=TRAIN, weights=WEIGHTS, attestations=None, **changes):
        """What the edge releases, as the trustees' shares add up."""
        order = self.order(work, **changes)
        binding = order.binding(weights)
        signed = self.attestations(binding.model_copy(update={"federation": "f"}))
        text = order.model_dump_json().encode()
        fields = {"order": text, "weights": weights, "attestations": attestations or signed}
        contribution = messages.unpack(self.send(messages.ORDER, **fields), "contribution")
        for trustee in self.trustees:
            trustee._open.binding = _WithoutCohort(binding)
        links = [
            SimpleNamespace(begin=lambda _: None, accept=one.accept, release=one.release)
            for one in self.trustees
        ]
        return weighted_mean(
            SecureSum(links).open(binding, [contribution]), work.bound, order.summing
        )

    def offer(self, model, version=1):
        offer = Offer(version=version, features=model.features, architecture=model.architecture)
        text = offer.model_dump_json().encode()
        return self.send(messages.OFFER, offer=text, weights=model.weights.tobytes())

    def terms(self, started):
        text = Enquiry(started=started, edges=3).model_dump_json().encode()
        return Terms.received(messages.unpack(self.send(messages.ENQUIRY, enquiry=text), "terms"))

    def send(self, kind, **fields):
        reply = self.app(Message(messages.pack(**fields), 2, kind), context(2))
        if reply.has_error():
            raise Refused(reply.error.reason)
        return reply

    @property
    def ledger(self):
        return Ledger(self.state / LEDGER)

    def events(self, kind):
        return [one for one in entries(self.state / AUDIT_LOG) if one["event"] == kind]


class _WithoutCohort:
    """A round's terms, for trustees that let the test see what one edge released."""

    summing = Summing(cohort=1)

    def __init__(self, binding):
        self.round, self.size, self.fingerprint = binding.round, binding.size, binding.fingerprint
