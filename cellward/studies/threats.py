"""`threats train`: from labelled telemetry and verdicts to the classifier of a run."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from cellward.aggregator.threats import threats_app
from cellward.alerts.desk import Desk
from cellward.alerts.store import STORE
from cellward.edge.site import Site
from cellward.errors import CellwardError
from cellward.files import whole_folder
from cellward.privacy import accounting
from cellward.privacy.ledger import Ledger
from cellward.privacy.plan import Budget, Plan, Unit
from cellward.settings import Settings
from cellward.studies import dealing
from cellward.studies.data import Data, Place, read
from cellward.studies.federation import embedded_grid
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import THREATS, Run, ledger_path
from cellward.telemetry.identifiers import require_permanent_identifier
from cellward.telemetry.table import Telemetry
from cellward.threats.classifier import Classifier
from cellward.threats.clusters import Cluster, as_classifier, fit_clusters
from cellward.threats.examples import Examples, gather, judged_incidents
from cellward.threats.moments import ROUNDS


class Provenance(Settings):
    format: Literal[1] = 1
    privacy: str


@dataclass(frozen=True)
class Trained:
    folder: Path
    classifier: Classifier
    examples: Counter[str]
    privacy: str

    def summary(self) -> dict[str, str]:
        counts = {True: list[str](), False: list[str]()}
        for label, count in self.examples.most_common():
            counts[label in self.classifier.card.labels].append(f"{label} ({count:,})")
        facts = {
            "Classifier": str(self.folder),
            "Learnt (examples)": ", ".join(counts[True]),
            "Not learnt": ", ".join(counts[False]),
            "Privacy spent": self.privacy,
        }
        return {name: fact for name, fact in facts.items() if fact}


def train_threats(
    run: Run | Place,
    data: Data,
    *,
    verdicts: Place | None = None,
    epsilon: float | None = None,
    privacy_unit: Unit = "subscriber",
    edges: int | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Trained:
    """Write RUN/threats. With `epsilon` it is learnt in private rounds, and may be shared.

    `verdicts` is a store of incidents, by default the one that the dashboard keeps in the run.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    folder = run.folder / THREATS
    if folder.exists() and not overwrite:
        raise CellwardError(f"{run.folder} has a threat classifier already: --overwrite it.")
    if epsilon is None and (edges is not None or privacy_unit != "subscriber"):
        raise CellwardError("--edges and --privacy-unit are for private rounds: add --epsilon.")
    budget = None if epsilon is None else Budget.checked(unit=privacy_unit, epsilon=epsilon)
    store = run.folder / "local" / STORE if verdicts is None else Path(verdicts)
    if verdicts is not None and not store.is_file():
        raise CellwardError(f"There is no store of incidents at {store}.")
    judged = list(judged_incidents(Desk(store))) if store.is_file() else []

    if budget and budget.unit == "subscriber":
        require_permanent_identifier(run.record.mapping)
    telemetry = read(data, run.record.mapping.for_training(), progress)
    progress.stage("Training")
    examples = gather(telemetry, run.model.architecture.window, judged, privacy_unit)
    with whole_folder(folder, replace=True) as draft:
        if budget is None:
            clusters, privacy = fit_clusters(examples), "none: keep it with the data's owner"
        else:
            clusters, privacy = private_clusters(telemetry, examples, budget, edges, draft)
        classifier = as_classifier(telemetry.mapping.features, clusters)
        classifier.save(draft)
        Provenance(privacy=privacy).save(draft / "privacy.json")
    return Trained(folder, classifier, Counter(examples.label.tolist()), privacy)


def private_clusters(
    telemetry: Telemetry, examples: Examples, budget: Budget, edges: int | None, folder: Path
) -> tuple[list[Cluster], str]:
    """Deal the examples to edges whose ledgers are in `folder`; also tell what those have spent."""
    deal = dealing.by_subscriber(telemetry, edges, budget.unit)
    home = deal.edge[np.searchsorted(telemetry.subscriber, examples.subscriber)]
    ledgers = [Ledger(ledger_path(folder, edge), budget) for edge in range(len(deal.names))]
    nothing = telemetry.take(np.zeros(len(telemetry.time), bool))
    sites = [
        Site(nothing, np.zeros(0, bool), ledger, examples=examples.take(home == edge))
        for edge, ledger in enumerate(ledgers)
    ]
    whole = Plan(unit=budget.unit, clip=1, noise_multiplier=0, steps=ROUNDS)
    plan = accounting.calibrated(whole, budget).changed(steps=1)
    grid, rounds_on = embedded_grid(sites, telemetry.mapping.features)
    clusters: list[Cluster] = []
    grid.serve(threats_app(plan, examples.window, rounds_on, clusters.extend))
    spent = max(ledgers, key=Ledger.spent).describe("in this training")
    return clusters, f"{spent}, on top of every other model shared from this data"
