"""The Flower ServerApp of the aggregator: count, then average updates round by round."""

from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from cellward.aggregator.job import Job
from cellward.aggregator.rounds import Rounds
from cellward.detector.optimiser import Optimiser
from cellward.mpc.secure_sum import SecureSum


def server_app(
    federation: str, job: Job, secure_sum: SecureSum, stepped: Callable[[Optimiser], None]
) -> ServerApp:
    """Trains `job`, and calls `stepped` after each round."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        rounds = Rounds(grid, secure_sum, federation, job.features)
        count = job.count_order()
        work = job.train_order(count, float(rounds.mean(count)[0]))
        optimiser = Optimiser.start(job.architecture.initial_weights(job.seed))
        while optimiser.steps < job.recipe.rounds:
            optimiser.step(job.recipe, rounds.mean(work, optimiser.weights))
            stepped(optimiser)

    return app
