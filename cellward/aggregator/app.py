"""The Flower ServerApp of the aggregator: count, then average updates round by round."""

import math
from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from cellward.aggregator.job import Job
from cellward.aggregator.rounds import Rounds
from cellward.arrays import Floats
from cellward.detector.descent import Descent
from cellward.detector.explain.importance import released_shares
from cellward.detector.histograms import shared_threshold
from cellward.detector.optimiser import Optimiser
from cellward.detector.order import HistogramOrder


def server_app(
    job: Job,
    rounds_on: Callable[[Grid], Rounds],
    stepped: Callable[[Optimiser], None],
    calibrated: Callable[[float | None], None] = lambda _: None,
    start: Floats | None = None,
) -> ServerApp:
    """Trains `job`, and calls `stepped` after each round and `calibrated` with a shared threshold.

    It goes on from the (size,) weights `start`, or else from fresh ones.
    Given the same means it must make the same orders: that is how a service resumes it.
    """
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        rounds = rounds_on(grid)
        count = job.count_order()
        work = job.train_order(count, float(rounds.mean(count)[0]))
        descent = Descent(job.architecture, work.noise)
        weights = job.architecture.initial_weights(job.seed) if start is None else start
        optimiser = Optimiser(job.recipe, descent, weights)
        while optimiser.steps < job.recipe.rounds:
            optimiser.step(rounds.mean(work, optimiser.weights))
            stepped(optimiser)
        if job.shared_threshold:
            plan = job.histogram_plan()

            def ask(borders: tuple[float, ...]) -> Floats:
                order = HistogramOrder(plan=plan, architecture=job.architecture, borders=borders)
                return rounds.mean(order, optimiser.average)

            calibrated(shared_threshold(ask, plan.deviation / math.sqrt(job.edges)))
        if job.importance:
            last = job.importance_order()
            mean = rounds.mean(last, optimiser.average)
            shares, noise = released_shares(mean, last.plan.deviation / math.sqrt(job.edges))
            by_kpi = dict(zip(job.features, shares, strict=True))
            rounds.record("importance", shares=by_kpi, noise=noise)

    return app
