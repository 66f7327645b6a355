"""What `cellward doctor` checks for an edge: its aggregator, its data and its ledger."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial

from flwr.common.constant import SYSTEM_TIME_TOLERANCE

from cellward.edge.guard import LEDGER
from cellward.edge.service import EdgeSettings
from cellward.errors import CellwardError
from cellward.federation.dialling import dial, reaching
from cellward.federation.doctor import Checks
from cellward.federation.kit import Kit
from cellward.privacy.ledger import Ledger
from cellward.telemetry.streams.history import probe
from cellward.telemetry.windows import window_ends

_PATIENCE_SECONDS = 5


def checks(settings: EdgeSettings, kit: Kit) -> Checks:
    def aggregator() -> str:
        (peer,) = kit.roster.current().of("aggregator")
        asked = datetime.now(UTC)
        with reaching(peer), dial(kit, peer, _PATIENCE_SECONDS) as client:
            theirs = parsedate_to_datetime(client.get("/v1/ping").headers["date"])
        apart = max(asked - theirs, theirs - datetime.now(UTC)).total_seconds()
        if apart > SYSTEM_TIME_TOLERANCE:
            raise CellwardError(f"Its clock and ours are {apart:.0f} s apart: set both by NTP.")
        return f"{peer.address} admits this edge"

    def ledger() -> str:
        if not (settings.state / LEDGER).exists():
            return "nothing spent"
        spent = Ledger(settings.state / LEDGER)
        if spent.budget.unit != settings.policy.budget.unit:
            raise CellwardError(f"It counts per {spent.budget.unit}: set the policy's unit back.")
        return f"{spent.describe()} over {len(spent.periods())} period(s)"

    return [("aggregator", aggregator), ("data", partial(check_data, settings)), ("ledger", ledger)]


def check_data(settings: EdgeSettings) -> str:
    if settings.data is None:
        assert settings.live
        return probe(settings.live.source)
    telemetry = settings.data.read()
    if not len(window_ends(telemetry, 2)):
        raise CellwardError("No two rows are close enough for a window: raise max_gap.")
    features = ", ".join(telemetry.mapping.features)
    return f"{len(telemetry.time):,} rows, {len(telemetry.subscribers):,} subscribers; {features}"
