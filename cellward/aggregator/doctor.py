"""What `cellward doctor` checks for the aggregator: its trustees, its model and the budget."""

from contextlib import closing
from functools import partial

from cellward.aggregator.planning import OUTLOOK, Outlook
from cellward.aggregator.settings import AggregatorSettings
from cellward.aggregator.store import ModelStore
from cellward.detector.model import Model
from cellward.errors import CellwardError
from cellward.federation.counter import highest_round
from cellward.federation.doctor import Checks
from cellward.federation.kit import Kit
from cellward.federation.roster import Member
from cellward.mpc.link import RemoteTrustee

_PATIENCE_SECONDS = 5


def checks(settings: AggregatorSettings, kit: Kit) -> Checks:
    roster = kit.roster.current()
    edges = {edge.name for edge in roster.of("edge")}

    def trustee(member: Member) -> str:
        with closing(RemoteTrustee(kit, member, _PATIENCE_SECONDS)) as link:
            status = link.status(settings.sum.engine)
        if differing := sorted(edges ^ set(status.edges)):
            raise CellwardError(
                f"Its roster and ours differ on {', '.join(differing)}: hand out the latest one."
            )
        if status.last_round > highest_round():
            raise CellwardError("It reports a round that no clock allows: check it, and its clock.")
        if len(edges) < (cohort := max(status.cohort, settings.sum.cohort)):
            raise CellwardError(
                f"The roster has fewer edges than the cohort of {cohort}: add edges."
            )
        return f"{status.engine} engine, cohort of {status.cohort}"

    def model() -> str:
        store = ModelStore(settings.state)
        if (current := store.current()) is None:
            return "none yet"
        Model.load(store.folder(current))
        return f"version {current}"

    def budget() -> str:
        if not (path := settings.state / OUTLOOK).exists():
            return "the edges have not been asked yet"
        outlook = Outlook.load(path)
        if settings.training.every_hours and not outlook.trainings_left:
            raise CellwardError(f"{outlook} Wait, or have the edges raise policy.yearly_epsilon.")
        return f"on {outlook.time:%Y-%m-%d}, {outlook}"

    trustees = [(one.name, partial(trustee, one)) for one in roster.of("trustee")]
    return [*trustees, ("model", model), ("budget", budget)]
