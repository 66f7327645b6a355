"""A workspace: whichever of a run, telemetry, edges and an aggregator it was given."""

import threading
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cellward.aggregator.store import ModelStore, Version
from cellward.alerts.api.client import Client
from cellward.alerts.context import Context, context_of
from cellward.alerts.desk import Desk
from cellward.alerts.drift import Drift
from cellward.alerts.incidents import Incident
from cellward.alerts.store import STORE, IncidentStore
from cellward.detector.model import Model
from cellward.detector.threshold import Threshold
from cellward.errors import CellwardError
from cellward.federation.audit import AUDIT_LOG
from cellward.privacy.ledger import Ledger
from cellward.privacy.plan import Budget
from cellward.studies import standings
from cellward.studies.audit import findings
from cellward.studies.data import read
from cellward.studies.progress import SILENT, Progress
from cellward.studies.run import AUDIT, DEMO_DATA, Run
from cellward.studies.scoring import Scores
from cellward.studies.workspace.chronicle import Chronicle, read_chronicle
from cellward.studies.workspace.desks import Desks
from cellward.studies.workspace.health import Account, run_accounts
from cellward.studies.workspace.sources import Sources, dial
from cellward.studies.workspace.table import Feed, Scored, Table, recent
from cellward.telemetry.mapping import Columns, Mapping
from cellward.telemetry.streams.places import is_stream, stream_at

THIS_RUN = "this run"
"""The name of a run's own store among the desks."""
_RETRY_SECONDS = 15


class Workspace:
    """Files are read and scored at once, so that a bad one stops the command with its error."""

    def __init__(self, sources: Sources, progress: Progress = SILENT) -> None:
        self.sources = sources
        self.run = Run.open(sources.run) if sources.run else None
        self.edges: dict[str, Desk | Client] = dict(dial(sources.edges))
        self.live = bool(self.edges)
        self.data = sources.data
        self.feed: Feed | None = None
        self._table: Table | None = None
        self._store: IncidentStore | None = None
        self._changing = threading.Lock()
        self._troubles: dict[str, str] = {}
        self._retry = 0.0
        if self.run and sources.columns.changed(label=None) != Columns():
            raise CellwardError("A run knows its columns: name none but --label.")
        if self.run and not self.live:
            if not self.data and (own := self.run.folder / DEMO_DATA).is_file():
                self.data = (str(own),)
            self._store = IncidentStore(self.run.folder / "local" / STORE)
            self.edges[THIS_RUN] = self._store
        if any(map(is_stream, self.data)):
            self.origin = ", ".join(str(stream_at(url)) for url in self.data)
            self.feed = Feed(lambda: self._read(recent(self.data), SILENT))
        else:
            self.origin = ", ".join(Path(name).name for name in self.data)
            self._table = self._read(list(self.data), progress) if self.data else None

    @property
    def table(self) -> Table | None:
        if self.feed is None:
            return self._table
        self.feed.refresh()
        return self.feed.table

    def desks(self) -> Desks:
        """An edge that did not answer is asked again after a while, and not at every click."""
        if time.monotonic() > self._retry:
            self._troubles, self._retry = {}, time.monotonic() + _RETRY_SECONDS
        return Desks(self.edges, self._troubles)

    def context(self, edge: str, incident: Incident) -> Context | None:
        """The scores and KPIs around an incident. An edge sends them straight to the dashboard."""
        if self.live:
            return self.edges[edge].context(incident.id)
        if self.run is None or (table := self.table) is None:
            return None
        threshold = self.run.threshold.of(incident.cell)
        return context_of(incident, table.telemetry, self.run.model, threshold)

    def scored(self, table: Table, model: Model, progress: Progress = SILENT) -> Scored:
        own = self.run and self.run.model.digest == model.digest
        return table.scored(model, self.fitted_threshold() if own else None, progress)

    def drifts(self) -> list[Drift]:
        """In the telemetry of a run. Those of live edges come with their status."""
        if self.run is None or self.live or (table := self.table) is None:
            return []
        return self.scored(table, self.run.model).drifts(self.run.threshold.value)

    def model(self, digest: str | None = None) -> Model | None:
        """The aggregator's current model, or else the run's; or the one with this `digest`."""
        models = []
        if self.sources.aggregator and (self.live or not self.run):
            store = ModelStore(self.sources.aggregator)
            others = [version.number for version in store.versions()[-10:]] if digest else []
            numbers = filter(None, [store.current(), *others])
            models = [Model.load(store.folder(number)) for number in numbers]
        models += [self.run.model] if self.run else []
        return next((model for model in models if digest in (None, model.digest)), None)

    def versions(self) -> tuple[list[Version], int | None]:
        """The aggregator's models, and the number of the current one."""
        if self.sources.aggregator is None:
            return [], None
        store = ModelStore(self.sources.aggregator)
        return store.versions(), store.current()

    def promise(self) -> tuple[float, Budget] | None:
        """The ε that the whole federation spent in the training of `model()` and its budget."""
        versions, current = self.versions()
        if self.sources.aggregator and current and (self.live or not self.run):
            training = next(one.training for one in versions if one.number == current)
            path = self.sources.aggregator / "trainings" / training / "ledger.sqlite"
            return ((ledger := Ledger(path)).spent(), ledger.budget) if path.is_file() else None
        record = self.run.record if self.run else None
        if record is None or record.epsilon is None or record.budget is None:
            return None
        return record.epsilon, record.budget

    def chronicle(self) -> Chronicle | None:
        if self.sources.aggregator:
            return read_chronicle(self.sources.aggregator / AUDIT_LOG)
        if self.run and (self.run.folder / AUDIT).is_file():
            return read_chronicle(self.run.folder / AUDIT)
        return None

    def comparison(self) -> standings.Comparison | None:
        path = self._result(self.sources.comparison, standings.FILE)
        return standings.Comparison.load(path) if path else None

    def audit(self) -> findings.Audit | None:
        path = self._result(self.sources.audit, findings.FILE)
        return findings.Audit.load(path) if path else None

    def _result(self, named: Path | None, file: str) -> Path | None:
        """The `file` of another command: where the user said, or else in the run if it is there."""
        if named:
            return named / file if named.is_dir() else named
        return own if self.run and (own := self.run.folder / file).is_file() else None

    @cached_property
    def accounts(self) -> list[Account]:
        """The ledgers of a run. Those of live edges come with their status."""
        return run_accounts(self.run) if self.run and not self.live else []

    def store_threshold(self, threshold: Threshold, actor: str) -> None:
        """Store it in the run, and find the run's incidents again."""
        assert self.run is not None
        assert self._store is not None
        with self._changing:
            self._store.apply_threshold(threshold.value, self.run.model.digest, actor)
            if not self._fitted.exists():
                self.run.threshold.save(self._fitted)
            threshold.save(self._fitted.with_name("threshold.json"))
            self.run = replace(self.run, threshold=threshold)
            if table := self.table:
                self._find_incidents(table, SILENT)

    def fitted_threshold(self) -> Threshold:
        """The one that training gave the run, whatever an analyst has applied since."""
        assert self.run is not None
        return Threshold.load(self._fitted) if self._fitted.exists() else self.run.threshold

    @property
    def _fitted(self) -> Path:
        assert self.run is not None
        return self.run.folder / "local" / "threshold.fitted.json"

    def _read(self, places: list[str], progress: Progress) -> Table:
        columns: Columns | Mapping = self.sources.columns
        if self.run:
            mapping, label = self.run.record.mapping, self.sources.columns.label
            columns = mapping.changed(label=label) if label else mapping
        elif self.sources.columns.features is None and (model := self.model()):
            columns = self.sources.columns.changed(features=model.features)
        table = Table(read(places, columns, progress))
        if self._store:
            with self._changing:
                self._find_incidents(table, progress)
        return table

    def _find_incidents(self, table: Table, progress: Progress) -> None:
        assert self.run is not None
        assert self._store is not None
        scored = self.scored(table, self.run.model, progress)
        progress.stage("Explaining incidents")
        self._store.restate(Scores(self.run, table.telemetry, scored.ends, scored.values).incidents)
