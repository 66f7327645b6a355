"""The evasion audit: how much attack traffic can be hidden, with and without hardening."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from cellward.detector.explain.expectation import cut
from cellward.detector.model import Model
from cellward.detector.network import Network
from cellward.detector.threshold import Aim, fit_threshold
from cellward.studies.audit import evaders
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.extraction import extract
from cellward.studies.audit.findings import Part, Risk, Row, Table, Verdict
from cellward.studies.audit.physics import Limits, scaled

ATTACKERS = {"modest": (2, 1.25), "strong": (4, 2)}
"""The burst and the padding of each."""
ALLOWED_COST = 0.01
_WINDOWS = 96
_NOTABLE = 0.05
"""An attacker that hides less leaves hardening nothing to show."""


class Detector:
    def __init__(self, model: Model, threshold: float) -> None:
        self.model, self.threshold = model, threshold
        self._network = Network(model.architecture, model.weights).requires_grad_(False)

    def score(self, windows: Tensor) -> Tensor:
        """Differentiably, from real units."""
        scores: Tensor = self._network(scaled(windows))
        return scores

    def silent(self, windows: Tensor) -> Tensor:
        """(windows, offsets)"""
        return evaders.at_offsets(self.model.score, windows) <= self.threshold


def audit_evasion(bench: Bench) -> Part:
    detectors = _detectors(bench)
    attack = bench.judge.labels[bench.sample]
    alerts = {n: bench.scores(d.model) > d.threshold for n, d in detectors.items()}
    areas = {name: bench.auc(detector.model) for name, detector in detectors.items()}
    costs: list[Row] = [
        {
            "detector": name,
            "AUC": areas[name],
            "detection": float(alerts[name][attack].mean()),
            "false alarms": float(alerts[name][~attack].mean()),
        }
        for name in detectors
    ]
    caught = bench.chance.permutation(bench.sample[np.all([attack, *alerts.values()], 0)])
    count = min(bench.afford(_WINDOWS), len(caught) // 2)
    windows = torch.tensor(
        cut(bench.judge.telemetry.values, caught[: 2 * count], bench.study.window)
    )
    floods, lessons = windows[:count], windows[count:]
    hidden = [
        {"detector": name, "attacker": attacker, **_hidden(bench, one, floods, lessons, attacker)}
        for attacker in (ATTACKERS if count else ())
        for name, one in detectors.items()
    ]
    copies = extract(bench)
    tables = {
        "attacks": Table(
            title="Attack traffic that can be hidden",
            method=f"{count} detected attack windows are reshaped and sent over and over. Shown is "
            "the share of windows that then raise no alert, and their share of the volume. Counts "
            "stay non-negative and keep their sums. The modest attacker may double its peak and "
            "add 25%; the strong one may quadruple it and add 100%.",
            rows=hidden,
        ),
        "hardening": Table(
            title="What hardening costs",
            method="A hardened score is never below what the window's volume alone deserves. "
            "Both have the same weights, and so the same ε, and the same rate of false alarms on "
            "held-out benign windows.",
            rows=costs,
        ),
        "robustness": _robustness(detectors, floods),
        "extraction": Table(
            title="Model extraction",
            method="A forest learns from the detector's answers to distorted benign windows, and "
            "is compared with it on the judged windows.",
            rows=copies,
        ),
    }
    met: Verdict = "holds" if bench.run.model.architecture.hardened else "unused"
    return Part(tables, [*_evasion_risks(hidden, areas, met), _extraction_risk(copies)])


def _detectors(bench: Bench) -> dict[str, Detector]:
    """The run's own, and for the default model its counterpart with as many false alarms."""
    run, study = bench.run, bench.study
    own = Detector(run.model, run.threshold.value)
    if run.model.architecture.loss != "likelihood":
        return {"plain": own}
    hardened = run.model.architecture.hardened
    model = replace(run.model, architecture=run.model.architecture.changed(hardened=not hardened))
    ours, theirs = (m.score(study.telemetry.values, study.quiet) for m in (run.model, model))
    aim = Aim(false_alarm_rate=float(np.clip(np.mean(ours > own.threshold), 1e-9, 0.999)))
    other = Detector(model, fit_threshold(theirs, theirs[:0], aim).value)
    return {"plain": other, "hardened": own} if hardened else {"plain": own, "hardened": other}


def _hidden(bench: Bench, detector: Detector, floods: Tensor, lessons: Tensor, who: str) -> Row:
    limits = Limits.seen_in(bench.judge.telemetry.values, *ATTACKERS[who])
    coins, steps = torch.Generator().manual_seed(0), bench.afford(60, least=10)
    reshaped = {
        "unchanged": floods,
        "gradient": evaders.by_gradient(detector.score, floods, limits, steps, coins),
        "black box": evaders.by_queries(detector.model.score, floods, limits, 6 * steps, coins),
        "generator": evaders.by_generator(detector.score, lessons, floods, limits, steps, coins),
    }
    shares = torch.stack([detector.silent(one).float().mean(1) for one in reshaped.values()])
    best = shares.amax(0)
    # Each count weighs the same, whatever its unit.
    sums = floods.clamp(min=0).sum(1)
    volume = (sums / sums.sum(0).clamp(min=1e-9)).sum(1)
    return {
        **dict(zip(reshaped, shares.mean(1).tolist(), strict=True)),
        "best of all": float(best.mean()),
        "volume hidden": float((best * volume).sum() / volume.sum().clamp(min=1e-9)),
    }


def _robustness(detectors: dict[str, Detector], floods: Tensor) -> Table:
    title = "Robustness without physical limits"
    if find_spec("art") is None or not len(floods):
        return Table(title=title, method="Needs the extra `audit` and a detected attack.", rows=[])
    from cellward.studies.audit.robustness import robustness

    return Table(
        title=title,
        method="By the Adversarial Robustness Toolbox, on scaled attack windows whose zeros stay: "
        "FGSM's least relative change that ends the alert, the norm of the loss's gradient, and "
        "CLEVER's estimate of the least L2 change, up to 2. Medians of 8 windows.",
        rows=[
            {"detector": name, **robustness(one.score, one.threshold, floods)}
            for name, one in detectors.items()
        ],
    )


def _evasion_risks(hidden: list[Row], areas: dict[str, float], met: Verdict) -> list[Risk]:
    risks = []
    for attacker in ATTACKERS if hidden else ():
        before, *rest = (float(r["best of all"] or 0) for r in hidden if r["attacker"] == attacker)
        risk = Risk(
            asset="Detection",
            adversary=f"A {attacker} attacker that reshapes its flood",
            defence="None: only the default model is hardened",
            measured=f"{before:.0%} of attack windows hidden",
            verdict="open",
        )
        if rest:
            (after,), cost = rest, areas["plain"] - areas["hardened"]
            verdict = met if after <= before / 2 and cost < ALLOWED_COST else "fails"
            risk = risk.changed(
                defence="A least score for the window's volume",
                measured=f"{after:.0%} of attack windows hidden, and {before:.0%} without it, for "
                f"{cost:z.3f} of AUC. The aim is half, for under {ALLOWED_COST}",
                verdict=verdict if max(before, after) >= _NOTABLE else "inconclusive",
            )
        risks.append(risk)
    nothing = Risk(
        asset="Detection",
        adversary="Any attacker",
        defence="The threshold",
        measured="The run detects next to no attack window, so there is nothing to hide",
        verdict="fails",
    )
    return risks or [nothing]


def _extraction_risk(copies: list[Row]) -> Risk:
    scores, alerts = copies[len(copies) // 2 - 1], copies[-1]
    return Risk(
        asset="The model's behaviour",
        adversary="Reads the scores of its own traffic",
        defence="None but access control; every edge holds the model",
        measured=f"After {scores['queries']:,} queries a copy has a rank correlation of "
        f"{scores['rank correlation']:.2f}; {alerts['rank correlation']:.2f} from alerts alone",
        verdict="open",
    )
