"""The edge as a service: it dials the aggregator, answers its orders and checks its models."""

import logging
from typing import ClassVar, NoReturn, Self

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from pydantic import Field, ValidationError, model_validator

from cellward.alerts.settings import AlertSettings
from cellward.detector.offer import Offer
from cellward.detector.order import Order
from cellward.detector.terms import Enquiry
from cellward.edge.app import answering
from cellward.edge.guard import Guard
from cellward.edge.keeper import Check, Judged, Keeper
from cellward.edge.live.settings import Live
from cellward.edge.membership import Membership
from cellward.edge.offers import Offers
from cellward.edge.policy import Policy
from cellward.edge.source import Files, FileSource, Source
from cellward.errors import CellwardError
from cellward.federation import messages
from cellward.federation.binding import Weight
from cellward.federation.fleet.node import run_node
from cellward.federation.journal import Journal, open_journal
from cellward.federation.kit import ROSTER, Kit, PartySettings
from cellward.federation.roster import Role
from cellward.mpc.weighting import weighted
from cellward.threats.settings import ThreatSettings


class EdgeSettings(PartySettings):
    ROLE: ClassVar[Role] = "edge"

    data: Files | None = None
    live: Live | None = None
    alerts: AlertSettings = AlertSettings()
    threats: ThreatSettings = ThreatSettings()
    period_hours: int = Field(default=24, ge=1, le=24 * 366)
    weight: Weight = 1.0
    """In rounds whose weights are private."""
    policy: Policy = Policy()
    check: Check = Check()

    @property
    def detects_alone(self) -> bool:
        """With a run's model and no federation."""
        if self.live is None or self.live.run is None:
            return False
        federate = self.live.federate
        return not (self.kit / ROSTER).exists() if federate is None else not federate

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.data is None) == (self.live is None):
            raise ValueError("give either the table [data] for files, or [live] for a stream")
        return self


def run_edge(settings: EdgeSettings) -> NoReturn:
    """Train on files until interrupted."""
    assert settings.data
    kit = Kit(settings)
    with open_journal(settings) as journal:
        source = FileSource(settings.data, journal)
        settings.policy.check_columns(source.mapping)
        run_node(edge_app(settings, kit, journal, source), kit, journal.report)


def edge_app(
    settings: EdgeSettings,
    kit: Kit,
    journal: Journal,
    source: Source,
    judged: Judged | None = None,
) -> ClientApp:
    """Trains on `source`, and checks offered models against it."""
    policy, state, membership = settings.policy, settings.state, Membership(kit)
    if settings.check.shared_threshold and "tasks" not in policy.model_fields_set:
        policy = policy.changed(tasks=(*policy.tasks, "histogram"))
    guard = Guard(membership, policy, source, settings.period_hours, state, journal)
    offers = Offers(Keeper(state, policy, settings.check, source, journal, judged), guard)
    app = guarded_app(guard, membership, settings.weight)

    @app.query()
    def state_terms(message: Message, context: Context) -> Message:
        terms = guard.terms(Enquiry.received(messages.unpack(message, "enquiry")))
        return Message(messages.pack(terms=terms.model_dump_json().encode()), reply_to=message)

    @app.evaluate()
    def consider(message: Message, context: Context) -> Message:
        try:
            offer = Offer.received(messages.unpack(message, "offer"))
            offers.take(offer, messages.unpack(message, "weights"))
        except (CellwardError, ValidationError, OSError) as error:
            logging.getLogger("cellward").warning("An offer could not be taken: %s", error)
        return Message(RecordDict(), reply_to=message)

    return app


def guarded_app(guard: Guard, membership: Membership, weight: float = 1.0) -> ClientApp:
    """Answers orders through `guard`. `weight` is the edge's own, for rounds with private ones."""

    def contribute(message: Message) -> bytes:
        order = Order.received(messages.unpack(message, "order"))
        weights, contributor = messages.unpack(message, "weights"), membership.contributor()
        update, total = guard.release(order, weights, messages.unpack(message, "attestations"))
        values = weighted(update, order.work.bound, order.summing, contributor.edge, weight)
        return contributor.contribute(order.binding(weights), values, membership.signed(total))

    return answering(contribute)
