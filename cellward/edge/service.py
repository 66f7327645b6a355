"""The edge as a service: it dials the aggregator, answers its orders and checks its models."""

import logging
from typing import ClassVar, NoReturn, Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from pydantic import Field, model_validator

from cellward.alerts.settings import AlertSettings
from cellward.detector.offer import Offer
from cellward.detector.order import Order
from cellward.edge.app import client_app
from cellward.edge.guard import Guard
from cellward.edge.keeper import Check, Judged, Keeper
from cellward.edge.live.settings import Live
from cellward.edge.policy import Policy
from cellward.edge.restoring import Unspent, trains_from
from cellward.edge.source import Files, Source
from cellward.federation import messages
from cellward.federation.binding import Weight
from cellward.federation.fleet.node import run_node
from cellward.federation.journal import Journal, open_journal
from cellward.federation.keys import signing_key
from cellward.federation.kit import ROSTER, Kit, PartySettings
from cellward.federation.roster import Role
from cellward.mpc.contribution import Contributor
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
        settings.data.read()  # Unusable data should stop the start, and not the first round.
        run_node(edge_app(settings, kit, journal, settings.data), kit, journal.report)


def edge_app(
    settings: EdgeSettings,
    kit: Kit,
    journal: Journal,
    source: Source,
    judged: Judged | None = None,
) -> ClientApp:
    """Trains on `source`, and checks offered models against it."""
    policy, state = settings.policy, settings.state
    unspent = Unspent(source, trains_from(state, settings.period_hours))
    guard = Guard(kit.federation, policy, unspent, settings.period_hours, state, journal)
    keeper = Keeper(state, policy, settings.check, source, journal, judged)
    app = client_app(guard, contributor(kit), settings.weight, Order.received)

    @app.evaluate()
    def consider(message: Message, context: Context) -> Message:
        guard.rest()  # As a rule a model ends a training, and its check reads the rows anew.
        try:
            offer = Offer.received(messages.unpack(message, "offer"))
            keeper.consider(offer, messages.unpack(message, "weights"))
        except Exception:
            # The answer must be the same whatever the edge made of the model.
            logging.getLogger("cellward").exception("An offered model could not be checked.")
        return Message(RecordDict(), reply_to=message)

    return app


def contributor(kit: Kit) -> Contributor:
    """Seals to the trustees of the edge's own roster. No order can name others."""
    trustees = kit.roster.current().of("trustee")
    return Contributor(
        kit.member.name,
        signing_key(kit.folder),
        [X25519PublicKey.from_public_bytes(trustee.raw_key()) for trustee in trustees],
    )
