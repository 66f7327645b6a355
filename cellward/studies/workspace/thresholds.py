"""The threshold that holds for a model now, and how an analyst changes it."""

from typing import NamedTuple

from cellward.detector.model import Model
from cellward.detector.threshold import Aim, Threshold, fit_threshold
from cellward.errors import CellwardError
from cellward.studies.workspace.desks import Desks
from cellward.studies.workspace.health import health
from cellward.studies.workspace.opening import THIS_RUN, Workspace
from cellward.studies.workspace.sweep import Sweep


class Setting(NamedTuple):
    threshold: Threshold
    model: str
    edges: dict[str, float]
    """Those that score with the model, each with its own threshold."""
    earlier: tuple[float, ...]
    """Others that an analyst may want to return to."""
    sentence: str

    @property
    def agreed(self) -> bool:
        return len(set(self.edges.values())) <= 1


def setting_of(workspace: Workspace, desks: Desks, model: Model, sweep: Sweep) -> Setting:
    run = workspace.run
    if run and not workspace.live:
        now, fitted = run.threshold.value, workspace.fitted_threshold().value
        sentence = (
            f"The run uses {now:.4g}{f', and training fitted {fitted:.4g}' * (fitted != now)}. "
            "Applying stores the threshold in the run and finds its incidents again. "
            "Those that somebody has worked on stay."
        ) + " Each cell keeps its own multiple of it." * bool(run.threshold.factors)
        return Setting(run.threshold, model.digest, {THIS_RUN: now}, (fitted,), sentence)
    edges = {}
    found = desks.gather(lambda desk: (desk.status(), desk.applied_threshold()))
    for edge, (status, applied) in found.items():
        newest = health(edge, status).newest
        if newest and newest.model == model.digest and newest.threshold is not None:
            obeyed = applied and applied.model == model.digest
            edges[edge] = applied.value if applied and obeyed else newest.threshold
    own = run.threshold if run and run.model.digest == model.digest else None
    threshold = own or fit_threshold(sweep.classes[0], sweep.scores[:0], Aim())
    if not edges:
        sentence = (
            f"No open edge scores with the model {model.digest}, so none can take a threshold."
        )
        return Setting(threshold, model.digest, {}, (), sentence)
    uses = ", ".join(f"{edge} uses {value:.4g}" for edge, value in edges.items())
    sentence = f"Applying sets it at each of these, until its next model: {uses}."
    first, *others = edges.values()
    earlier = (*others, own.value) if own else tuple(others)
    return Setting(threshold.changed(value=first), model.digest, edges, earlier, sentence)


def apply_threshold(
    workspace: Workspace, setting: Setting, sweep: Sweep, value: float, actor: str
) -> None:
    if not workspace.live:
        fitted = workspace.fitted_threshold()
        workspace.store_threshold(
            fitted if value == fitted.value else sweep.moved(fitted, value), actor
        )
        return
    desks = Desks({edge: workspace.edges[edge] for edge in setting.edges})
    desks.gather(lambda desk: desk.apply_threshold(value, setting.model, actor))
    if desks.troubles:
        raise CellwardError(
            " ".join(f"Not applied at {e}. {why}" for e, why in desks.troubles.items())
        )
