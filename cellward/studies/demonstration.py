"""`demo`: the whole job on a synthetic network, with no server and no download."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cellward.datasets.generator import write_network
from cellward.datasets.scenario import ATTACKS, Scenario
from cellward.files import whole_folder
from cellward.studies.data import Place
from cellward.studies.evaluation import Evaluation, evaluate
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import DEMO_DATA
from cellward.studies.training import train

_CALM = Scenario(subscribers=1000, minutes=30)
_ATTACKED = _CALM.changed(
    start=_CALM.start + timedelta(minutes=_CALM.minutes), minutes=45, attacks=ATTACKS
)


def demo(out: Place | None = None, *, progress: Progress = SILENT) -> Evaluation:
    """Train over three edges on a calm half hour, and judge the attacks that follow it.

    The run also holds the synthetic telemetry, its scores and its incidents.
    """
    folder = Path(out or f"runs/demo-{datetime.now(UTC):%Y%m%d-%H%M%S}")
    with whole_folder(folder) as draft:
        calm = draft.with_name(f"{draft.name}.parquet")
        progress.stage("Generating a synthetic network")
        write_network(_CALM, calm)
        run = train(calm, draft, edges=3, importance=True, progress=progress)

        progress.stage("Generating attacks")
        attacked = draft / DEMO_DATA
        write_network(_ATTACKED, attacked)
        calm.rename(attacked.with_name("benign.parquet"))
        evaluation = evaluate(run, attacked, title="Demo on a synthetic network", progress=progress)
        evaluation.scores.write(draft / "scores.csv", draft / "incidents.jsonl")
    scores = replace(evaluation.scores, run=replace(run, folder=folder))
    return replace(evaluation, scores=scores, report=folder / evaluation.report.name)
