"""`tune`: search PRIVATEER's space of models with Optuna, judged on validation data."""

from dataclasses import dataclass

import optuna

from cellward.detector import presets
from cellward.errors import CellwardError
from cellward.privacy import accounting
from cellward.privacy.plan import Budget, Plan, Unit, describe
from cellward.studies import dealing, metrics
from cellward.studies.data import Data, read, read_labelled
from cellward.studies.progress import SILENT, Progress
from cellward.studies.study import Study
from cellward.telemetry.mapping import Columns
from cellward.telemetry.windows import window_ends

WINDOWS = (12, 24, 60, 120)
_WIDTHS = (8, 16, 25, 50, 100)


@dataclass(frozen=True)
class Tuning:
    best: presets.Preset
    best_auc: float
    default_auc: float
    privacy: str
    """What all trials together spend on the training data."""


def tune(
    data: Data,
    validation: Data,
    columns: Columns,
    *,
    trials: int = 20,
    edges: int | None = None,
    epsilon: float = 1.0,
    privacy_unit: Unit = "subscriber",
    progress: Progress = SILENT,
) -> Tuning:
    """The preset with the best validation AUC among `trials` private trainings.

    The first trial is the default preset. All are judged on the same rows, whatever their window.
    """
    if trials < 1:
        raise CellwardError("Tuning needs at least one trial.")
    budget = Budget.checked(unit=privacy_unit, epsilon=epsilon)
    telemetry = read(data, columns, progress)
    judged, labels = read_labelled(validation, telemetry.mapping, progress)
    default = presets.preset("default", len(telemetry.mapping.features))
    studies = {default.architecture.window: Study.divide(telemetry, default.architecture.window)}
    studies[default.architecture.window].unit_for(budget, private=True)
    for window in WINDOWS:
        # A window that fits only a few of the rows would be judged on too little.
        if all(
            2 * len(window_ends(table, window)) > len(table.time) for table in (telemetry, judged)
        ):
            studies[window] = Study.divide(telemetry, window)
    ends = window_ends(judged, max(studies))
    deal = dealing.by_subscriber(telemetry, edges, budget.unit)
    tried: list[presets.Preset] = []
    spent: list[Plan] = []

    def judge(trial: optuna.Trial) -> float:
        progress.stage("Tuning", trial.number, trials)
        tried.append(_suggested(trial, default, sorted(studies)) if tried else default)
        model, plans = studies[tried[-1].architecture.window].trial(tried[-1], budget, deal)
        spent.extend(plans)
        area = metrics.auc(labels[ends], model.score(judged.values, ends))
        if area is None:
            raise CellwardError("The validation data needs both benign and attack windows.")
        return area

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    search = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    search.optimize(judge, n_trials=trials)
    return Tuning(
        tried[search.best_trial.number],
        search.best_value,
        search.trials[0].values[0],
        describe(
            accounting.epsilon(spent, budget.delta),
            budget.delta,
            budget.unit,
            f"in {trials} trial(s) together",
        ),
    )


def _suggested(trial: optuna.Trial, default: presets.Preset, windows: list[int]) -> presets.Preset:
    privateer = presets.preset("privateer", default.architecture.features)
    outer, inner = (trial.suggest_categorical(name, _WIDTHS) for name in ("outer", "inner"))
    architecture = privateer.architecture.changed(
        window=trial.suggest_categorical("window", windows),
        encoder=(outer, inner),
        decoder=(inner, outer),
        layer_norm=trial.suggest_categorical("layer_norm", [False, True]),
        dropout=trial.suggest_float("dropout", 0, 0.4, step=0.1),
        loss=trial.suggest_categorical("loss", ["l1", "mse"]),
    )
    rate = trial.suggest_float("learning_rate", 1e-4, 1e-1, log=True)
    recipe = privateer.recipe.changed(learning_rate=rate)
    return presets.Preset(architecture=architecture, recipe=recipe)
