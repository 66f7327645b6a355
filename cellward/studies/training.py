"""`train`: from files of telemetry to a run."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from cellward.detector import presets
from cellward.detector.threshold import Aim, Rule
from cellward.edge.holdout import benign
from cellward.errors import CellwardError
from cellward.federation.binding import SumEngine
from cellward.files import make_private, whole_folder
from cellward.privacy.plan import Budget, Unit
from cellward.studies import dealing
from cellward.studies.data import Data, Place, read
from cellward.studies.federation import federate, open_sites, spent
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import AUDIT, Record, Run, fingerprints, is_run
from cellward.studies.study import Study
from cellward.telemetry.mapping import Columns
from cellward.telemetry.windows import window_ends


def train(
    data: Data,
    out: Place,
    *,
    time: str | None = None,
    time_format: str | None = None,
    entity: str | None = None,
    features: Sequence[str] | None = None,
    label: str | None = None,
    counters: Sequence[str] | None = None,
    max_gap: float | None = None,
    window: int | None = None,
    edges: int | None = None,
    cell: str | None = None,
    partition: bool = False,
    epsilon: float = 1.0,
    privacy_unit: Unit = "subscriber",
    private: bool = True,
    preset: str = "default",
    rounds: int | None = None,
    local_steps: int | None = None,
    calibrate: Data | None = None,
    false_alarm_rate: float | None = None,
    threshold_rule: Rule | None = None,
    threshold_by: str | None = None,
    shared_threshold: bool = False,
    importance: bool = False,
    device: str = "cpu",
    services: SumEngine | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Run:
    """Train a detector over simulated edges, fit its threshold, and write the run to `out`.

    The arguments are the flags of `cellward train`. Nothing is written unless all of it succeeds.
    With `services`, every party is a process of its own, and the trustees use that engine.
    """
    columns = Columns.checked(
        time=time,
        time_format=time_format,
        entity=entity,
        features=features,
        label=label,
        cell=cell or threshold_by,
        counters=counters,
        max_gap=max_gap,
    )
    budget = Budget.checked(unit=privacy_unit, epsilon=epsilon)
    aim = Aim.checked(
        rule=threshold_rule, false_alarm_rate=false_alarm_rate, by_cell=bool(threshold_by)
    )
    if cell is not None and edges is not None:
        raise CellwardError("--cell makes an edge of each cell: leave out --edges.")
    if cell and threshold_by not in (None, cell):
        raise CellwardError("--cell and --threshold-by must name the same column.")
    folder = Path(out)
    if is_run(folder) and not overwrite:
        raise CellwardError(f"{folder} is a run already: choose another --out, or --overwrite it.")

    with whole_folder(folder, replace=is_run(folder)) as draft:
        telemetry = read(data, columns, progress)
        chosen = presets.preset(preset, len(telemetry.mapping.features), window)
        given = {"rounds": rounds, "local_steps": local_steps}
        recipe = chosen.recipe.changed(**{k: v for k, v in given.items() if v is not None})
        if attacks := np.count_nonzero(~benign(telemetry)):
            progress.note(f"{attacks:,} rows labelled as attacks are not trained on")
        calibration = None if calibrate is None else read(calibrate, telemetry.mapping, progress)
        study = Study.divide(telemetry, chosen.architecture.window, calibration)
        budget = study.unit_for(budget, private=private)
        study.check(aim)

        if cell is None:
            deal = dealing.by_subscriber(telemetry, edges, budget.unit)
        else:
            deal = dealing.by_cell(telemetry, budget.unit, partition=partition)
        job = study.job(chosen.changed(recipe=recipe), budget, deal, private=private)
        job = job.changed(shared_threshold=shared_threshold, importance=importance)
        shared: list[float | None] = []
        if services is None:
            sites = open_sites(telemetry, study.usable, deal, job, draft, device)
            model = federate(job, sites, progress, shared.append, draft / AUDIT)
            del sites
        else:
            from cellward.studies.processes import federate_processes  # Needs the services' extras.

            model = federate_processes(
                job, telemetry, deal, services, draft, progress, shared.append
            )
        if shared == [None]:
            progress.note("the noise hides the labelled attacks, so the threshold is a local one")
        record = Record(
            mapping=telemetry.mapping,
            recipe=recipe,
            seed=job.seed,
            edges=deal.names,
            budget=budget if private else None,
            epsilon=spent(job, draft),
        )

        progress.stage("Fitting the threshold")
        threshold = study.threshold(partial(model.score, device=device), aim, *shared)
        if threshold_by and (few := len(study.reference.cells) - len(threshold.factors)):
            progress.note(f"{few:,} group(s) have too few windows for a threshold of their own")
        ends = np.concatenate([study.quiet, study.loud])
        fitted = fingerprints(study.reference, ends)
        if threshold.rule == "shared":
            fitted = np.append(
                fitted, fingerprints(telemetry, window_ends(telemetry, study.window))
            )
        Run(draft, record, model, threshold).save(fitted)
        make_private(*(part for part in draft.iterdir() if part.name != "model"))
    return Run(folder, record, model, threshold)
