"""The privacy audit: each attack against the product, and against a control that must fall."""

from cellward.privacy.plan import describe
from cellward.studies.audit import inference
from cellward.studies.audit.bench import Bench
from cellward.studies.audit.canary import Canaries
from cellward.studies.audit.findings import Part, Risk, Row, Table, judged
from cellward.studies.audit.reconstruction import reconstruct

_TRIALS = 2000
_LEAKS = 0.55
"""An attack succeeds when its AUC is above this beyond doubt."""
_REBUILT = 0.5


def audit_privacy(bench: Bench) -> Part:
    parts = _inference(bench), _reconstruction(bench), _canaries(bench)
    risks = [risk for part in parts for risk in part.risks]
    if bench.run.record.budget is None:  # The controls are what this run is.
        unused = {"defence": "None: this run was trained without noise", "verdict": "fails"}
        risks = [r.changed(**unused, measured=f"If it had noise: {r.measured}") for r in risks]
    return Part({name: table for part in parts for name, table in part.tables.items()}, risks)


def _inference(bench: Bench) -> Part:
    exact, noisy = (inference.infer(bench, private=private) for private in (False, True))
    unit, feature = bench.budget.unit, bench.run.model.features[0]
    cost = {"no noise": exact, str(bench.budget): noisy}
    tables, risks = {}, []
    for name, asset, method in (
        (
            "membership",
            f"Whether a {unit} was trained on",
            f"Shadow models are trained like the run on random {unit}s. The attacker knows "
            "everyone's rows, and traces each one's gradient in the weights.",
        ),
        (
            "attribute",
            f"A secret trait of a {unit}",
            f"A coin makes {feature} {inference.HEAVIER} times larger for some of the shadow "
            "models' members. The attacker knows all else, and guesses the coin.",
        ),
    ):
        rows: list[Row] = [
            {"defence": arm, **getattr(found, name).figures(), "detection AUC": found.detection}
            for arm, found in cost.items()
        ]
        tables[name] = Table(title=f"{name.capitalize()} inference", method=method, rows=rows)
        before, after = getattr(exact, name), getattr(noisy, name)
        risks.append(
            Risk(
                asset=asset,
                adversary="Holds the model and everyone's rows",
                defence=f"DP-SGD at {bench.budget}",
                measured=f"Attack AUC {after.auc:.2f}, and {before.auc:.2f} without noise; "
                "0.5 is chance",
                verdict=judged(
                    before.auc - before.doubt > _LEAKS, after.auc - after.doubt > _LEAKS
                ),
            )
        )
    return Part(tables, risks)


def _reconstruction(bench: Bench) -> Part:
    rows = reconstruct(bench)
    method = (
        "An edge holds one window, and the attacker matches its first update. It knows which "
        "values are zero. Shown is the share of the variance that it recovers in the median "
        "window: of each sample, and of each KPI's mean. The sum is with two ordinary edges."
    )
    before, after = (float(rows[arm]["levels recovered"] or 0) for arm in (0, -1))
    risk = Risk(
        asset="A window of telemetry",
        adversary="The aggregator",
        defence="Noise at the edge, and the secure sum",
        measured=f"{after:.0%} of its KPI levels recovered, and {before:.0%} from a bare update",
        verdict=judged(before > _REBUILT, after > _REBUILT),
    )
    return Part({"reconstruction": Table(title="Reconstruction", method=method, rows=rows)}, [risk])


def _canaries(bench: Bench) -> Part:
    budget = bench.budget
    canaries = Canaries.against(bench.job(bench.deal(1)), bench.run.model.weights)
    trials = bench.afford(_TRIALS, least=200)
    arms = {
        "as built": (canaries.work, trials),
        "noise removed": (canaries.without_noise(), 200),
        "clipping removed": (canaries.without_clipping(), 200),
    }
    bounds = {name: canaries.lower_bound(*arm) for name, arm in arms.items()}
    rows: list[Row] = [
        {"edge": name, "trials": arms[name][1], "ε at least": bound, "ε claimed": budget.epsilon}
        for name, bound in bounds.items()
    ]
    method = (
        f"An edge releases updates with and without {canaries.count} planted {budget.unit}s. "
        f"The attacker's errors bound the ε per {budget.unit} of a whole training from below, at "
        "95% confidence, if each round's trade-off curve is Gaussian. Few trials cap the bound."
    )
    built, *broken = bounds.values()
    risk = Risk(
        asset="The promised ε",
        adversary=f"Plants {budget.unit}s and sees an edge's updates",
        defence="Clipping and noise",
        measured=f"At least {describe(built, budget.delta, budget.unit)}, of {budget.epsilon:g} "
        f"claimed; {min(broken):.1f} with noise or clipping removed",
        verdict=judged(min(broken) > budget.epsilon, built > budget.epsilon),
    )
    return Part({"canary": Table(title="Canary audit", method=method, rows=rows)}, [risk])
