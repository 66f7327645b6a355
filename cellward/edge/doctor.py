"""What `cellward doctor` checks for an edge: its aggregator, data, model, stores and ledger."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial

from flwr.common.constant import SYSTEM_TIME_TOLERANCE

from cellward.edge.keeper import OWN, current_model
from cellward.edge.live.stores import check_stores
from cellward.edge.recovery import LEDGER, logged_total, spending_events
from cellward.edge.service import EdgeSettings
from cellward.errors import CellwardError
from cellward.federation.dialling import dial, reaching
from cellward.federation.doctor import Checks
from cellward.federation.kit import Kit
from cellward.privacy.accounting import gaussian_cost
from cellward.privacy.ledger import Ledger
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.streams.history import probe
from cellward.telemetry.windows import window_ends

_PATIENCE_SECONDS = 5
_CATCH_UP = "Restart the edge, which catches the ledger up with the audit log and the trustees."


def checks(settings: EdgeSettings, trained: Mapping | None, kit: Kit) -> Checks:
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
        policy, path = settings.policy, settings.state / LEDGER
        if not (path.exists() and path.stat().st_size):
            if spending_events(settings.state):
                raise CellwardError(f"{path} is gone or empty. {_CATCH_UP}")
            return "nothing spent"
        limits = policy.limits(len(kit.roster.current().of("edge")))
        spent = Ledger(path, limits=limits)
        if spent.budget.unit != policy.budget.unit:
            raise CellwardError(f"It counts per {spent.budget.unit}: set the policy's unit back.")
        logged = logged_total(settings.state, spent, settings.period_hours)
        if logged and spent.lacks(logged):
            raise CellwardError(f"It knows less than the audit log. {_CATCH_UP}")
        balance = spent.balance().changed(limits=limits)
        left = balance.times_left(gaussian_cost(policy.budget.epsilon, policy.budget.delta))
        return f"{balance}; enough for {left:,} training(s) on all subscribers"

    return [("aggregator", aggregator), *own_checks(settings, trained), ("ledger", ledger)]


def own_checks(settings: EdgeSettings, trained: Mapping | None) -> Checks:
    """Those that need no kit. `trained` is the mapping of the edge's run, if it has one."""

    def data() -> str:
        if settings.live:
            mapping = settings.live.mapping(trained)
            if not settings.detects_alone:
                settings.policy.check_columns(mapping)
            return probe(settings.live.source, mapping)
        assert settings.data
        telemetry = settings.data.read()
        settings.policy.check_columns(telemetry.mapping)
        if not len(window_ends(telemetry, 2)):
            raise CellwardError("No two rows are close enough for a window: raise max_gap.")
        counts = f"{len(telemetry.time):,} rows, {len(telemetry.subscribers):,} subscribers"
        return f"{counts}; {', '.join(telemetry.mapping.features)}"

    def model() -> str:
        if kept := current_model(settings.state):
            name = "the edge's own" if kept.version == OWN else f"version {kept.version}"
            return f"{name}, with a threshold of {kept.threshold.value:.6g}"
        return "the run's" if trained else "none yet"

    return [("data", data), ("model", model), ("stores", partial(check_stores, settings.state))]
