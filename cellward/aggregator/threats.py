"""The Flower ServerApp that learns the threat classifier's clusters in private rounds."""

from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from cellward.aggregator.rounds import Rounds
from cellward.privacy.plan import Plan
from cellward.threats.clusters import Cluster
from cellward.threats.moments import narrow


def threats_app(
    plan: Plan,
    window: int,
    rounds_on: Callable[[Grid], Rounds],
    learnt: Callable[[list[Cluster]], None],
) -> ServerApp:
    """`plan` is that of one round."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        rounds = rounds_on(grid)
        learnt(narrow(rounds.mean, plan, window, len(rounds.features), len(rounds.nodes())))

    return app
