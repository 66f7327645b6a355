"""`train`: from files of telemetry to a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cellward.aggregator.job import Job
from cellward.arrays import Flags, Indices
from cellward.detector import presets
from cellward.detector.threshold import Aim, Rule, fit_threshold
from cellward.edge.holdout import benign, held_out
from cellward.errors import CellwardError
from cellward.files import whole_folder
from cellward.privacy.plan import Budget, Unit
from cellward.studies import dealing
from cellward.studies.data import Data, Place, read
from cellward.studies.federation import federate, open_sites, spent
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import Record, Run, fingerprints, is_run
from cellward.telemetry.mapping import Columns
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

FEWEST_SUBSCRIBERS = 20
"""With fewer, the noise that hides one subscriber drowns all of them."""


def train(
    data: Data,
    out: Place,
    *,
    time: str | None = None,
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
    device: str = "cpu",
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Run:
    """Train a detector over simulated edges, fit its threshold, and write the run to `out`.

    The arguments are the flags of `cellward train`. Nothing is written unless all of it succeeds.
    """
    columns = Columns.checked(
        time=time,
        entity=entity,
        features=features,
        label=label,
        cell=cell,
        counters=counters,
        max_gap=max_gap,
    )
    budget = Budget.checked(unit=privacy_unit, epsilon=epsilon)
    aim = Aim.checked(rule=threshold_rule, false_alarm_rate=false_alarm_rate)
    if cell is not None and edges is not None:
        raise CellwardError("--cell makes an edge of each cell: leave out --edges.")
    folder = Path(out)
    if is_run(folder) and not overwrite:
        raise CellwardError(f"{folder} is a run already: choose another --out, or --overwrite it.")

    with whole_folder(folder, replace=is_run(folder)) as draft:
        telemetry = read(data, columns, progress)
        architecture, recipe = presets.preset(preset, len(telemetry.mapping.features), window)
        given = {"rounds": rounds, "local_steps": local_steps}
        recipe = recipe.changed(**{key: value for key, value in given.items() if value is not None})
        window = architecture.window

        usable = benign(telemetry)
        if attacks := np.count_nonzero(~usable):
            progress.note(f"{attacks:,} rows labelled as attacks are not trained on")
        if calibrate is None:
            reference, kept = telemetry, usable & held_out(telemetry, window)
            usable &= ~kept
        else:
            reference = read(calibrate, telemetry.mapping, progress)
            kept = benign(reference)
        _require_enough(telemetry, usable, window, budget.unit if private else "window")
        quiet = window_ends(reference, window, usable=kept)
        loud = _attack_windows(reference, window) if calibrate is not None else quiet[:0]
        # Whatever would stop the threshold must stop the run before it spends anything.
        fit_threshold(np.zeros(len(quiet[:1]), "f4"), np.ones(len(loud[:1]), "f4"), aim)

        if not private and len(telemetry.subscribers) < FEWEST_SUBSCRIBERS:
            budget = budget.changed(unit="window")  # A handful of gradients would learn little.
        if cell is None:
            deal = dealing.by_subscriber(telemetry, edges, budget.unit)
        else:
            deal = dealing.by_cell(telemetry, budget.unit, partition=partition)
        job = Job(
            features=telemetry.mapping.features,
            architecture=architecture,
            recipe=recipe,
            budget=budget,
            private=private,
            edges=len(deal.names),
            overlap=deal.overlap,
        )
        sites = open_sites(telemetry, usable, deal, job, draft, device)
        model = federate(job, sites, progress)
        record = Record(
            mapping=telemetry.mapping,
            recipe=recipe,
            seed=job.seed,
            edges=deal.names,
            budget=budget if private else None,
            epsilon=spent(job, sites),
        )
        del sites

        progress.stage("Fitting the threshold")
        ends = np.concatenate([quiet, loud])
        scores = model.score(reference.values, ends, device)
        threshold = fit_threshold(scores[: len(quiet)], scores[len(quiet) :], aim)
        Run(draft, record, model, threshold).save(fingerprints(reference, ends))
    return Run(folder, record, model, threshold)


def _require_enough(telemetry: Telemetry, usable: Flags, window: int, unit: Unit) -> None:
    ends = window_ends(telemetry, window, usable=usable)
    if not len(ends):
        raise CellwardError(
            f"No subscriber has {window} benign rows in a row to train on: "
            "give more data, or a smaller --window."
        )
    subscribers = len(np.unique(telemetry.subscriber[ends]))
    if unit == "subscriber" and subscribers < FEWEST_SUBSCRIBERS:
        raise CellwardError(
            f"Privacy per subscriber needs at least {FEWEST_SUBSCRIBERS} subscribers to train on, "
            f"and the data has {subscribers}: for a testbed, choose --privacy-unit window."
        )


def _attack_windows(telemetry: Telemetry, window: int) -> Indices:
    ends = window_ends(telemetry, window)
    return ends[~benign(telemetry)[ends]]
