"""The incidents of several edges as one queue. An edge that is out of reach hides no other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

import numpy as np

from cellward.alerts.api.client import Client
from cellward.alerts.desk import Desk
from cellward.alerts.incidents import micros
from cellward.alerts.records import (
    MAX_PAGE,
    SEVERITIES,
    Action,
    Campaign,
    Filter,
    Silence,
    State,
    StoredIncident,
)
from cellward.alerts.verdicts import Verdict
from cellward.errors import CellwardError
from cellward.telemetry.exploring.series import NO_CELL, Grid, Span, busiest

WAITING = Filter(states=("open", "acknowledged"), order="gravest")
FETCHED = 1000
"""How many of each edge's incidents a list or a figure draws on."""

Answer = TypeVar("Answer")


class Case(NamedTuple):
    edge: str
    incident: StoredIncident


class Queue(NamedTuple):
    cases: list[Case]
    """The most severe first, and among them the newest."""
    total: int


@dataclass
class Desks:
    edges: Mapping[str, Desk | Client]
    troubles: dict[str, str] = field(default_factory=dict)
    """Why an edge did not answer. One that is named here is not asked, and so not waited for."""

    def gather(self, ask: Callable[[Desk | Client], Answer]) -> dict[str, Answer]:
        names, answers = [name for name in self.edges if name not in self.troubles], {}
        with ThreadPoolExecutor(32) as pool:
            for name, pending in [(name, pool.submit(ask, self.edges[name])) for name in names]:
                try:
                    answers[name] = pending.result()
                except CellwardError as error:
                    self.troubles[name] = str(error)
        return answers

    def queue(self, wanted: Filter) -> Queue:
        pages = self.gather(lambda desk: desk.incidents(wanted.changed(limit=FETCHED)))
        cases = [Case(edge, one) for edge, page in pages.items() for one in page.incidents]
        return Queue(_ranked(cases), sum(page.total for page in pages.values()))

    def count(self, wanted: Filter) -> int:
        pages = self.gather(lambda desk: desk.incidents(wanted.changed(limit=0)))
        return sum(page.total for page in pages.values())

    def next_waiting(self, id: str | None) -> Case | None:
        """The one after incident `id` in the queue, or the first if that has left the queue."""
        cases = self.queue(WAITING.changed(silenced=False)).cases
        place = next((n for n, case in enumerate(cases) if case.incident.id == id), None)
        others = cases if place is None else cases[place + 1 :] + cases[:place]
        return others[0] if others else None

    def record(self) -> list[tuple[str, Action]]:
        """Every action, with its edge, oldest first. It raises if one more edge fails meanwhile."""
        found: list[tuple[str, Action]] = []
        for edge, desk in self.edges.items():
            own: list[Action] = []
            while edge not in self.troubles and (earlier := desk.history(offset=len(own))):
                own = earlier + own
            # An action that is taken meanwhile moves the pages, and one appears twice.
            found += [(edge, one) for one in dict.fromkeys(own)]
        return sorted(found, key=lambda entry: entry[1].at)

    def everything(self, wanted: Filter) -> list[Case]:
        """All that match, however many. It raises if one more edge fails meanwhile."""
        cases: dict[tuple[str, str], Case] = {}
        for edge, desk in self.edges.items():
            offset, more = 0, edge not in self.troubles
            while more:
                page = desk.incidents(wanted.changed(limit=MAX_PAGE, offset=offset))
                cases |= {(edge, one.id): Case(edge, one) for one in page.incidents}
                offset += MAX_PAGE
                more = offset < page.total
        return _ranked(cases.values())

    def campaigns(self, waiting: Sequence[Case]) -> list[tuple[str, Campaign]]:
        """Those that one of the `waiting` incidents belongs to, the largest first."""
        wanted = {(edge, incident.campaign) for edge, incident in waiting}
        found = self.gather(lambda desk: desk.campaigns())
        listed = [(e, one) for e, own in found.items() for one in own if (e, one.id) in wanted]
        return sorted(listed, key=lambda entry: -entry[1].subscribers)

    def verdicts(self) -> tuple[Verdict, ...]:
        return tuple(
            Verdict(entity=one.entity, start=one.start, end=one.end, attack=one.state == "resolved")
            for _, one in self.queue(Filter(states=("resolved", "false_positive"))).cases
        )

    def set_state(self, cases: Sequence[Case], state: State, actor: str, comment: str = "") -> None:
        """Each edge changes all of its own or none. Those that answer change even if one fails."""
        failures = []
        for edge in dict.fromkeys(case.edge for case in cases):
            ids = [case.incident.id for case in cases if case.edge == edge]
            try:
                self.edges[edge].set_state(ids, state, actor, comment)
            except CellwardError as error:
                failures.append(f"Nothing changed at {edge}. {error}")
        if failures:
            raise CellwardError(" ".join(failures))

    def silence(
        self, case: Case, length: timedelta, actor: str, comment: str, *, whole_cell: bool = False
    ) -> None:
        if whole_cell and case.incident.cell is None:
            raise CellwardError("This incident has no cell: silence its subscriber.")
        who = {"cell": case.incident.cell} if whole_cell else {"entity": case.incident.entity}
        now = datetime.now(UTC)
        silence = Silence.checked(**who, start=now, end=now + length, comment=comment)
        self.edges[case.edge].silence(silence, actor)


def incidents_over_time(cases: Sequence[Case], within: Span | None, columns: int = 90) -> Grid:
    """How many incidents went on in each cell, at least over the span `within`."""
    cells = sorted({incident.cell or NO_CELL for _, incident in cases}, key=lambda c: (len(c), c))
    position = {cell: index for index, cell in enumerate(cells)}
    cell = np.array([position[incident.cell or NO_CELL] for _, incident in cases])
    spans = np.array([(micros(incident.start), micros(incident.end)) for _, incident in cases])
    first, last = min([spans.min(), *(within or ())]), max([spans.max(), *(within or ())])
    width = (last - first) // columns + 1
    row, shown = busiest(cell, len(cells))
    changes = np.zeros((len(shown) + 1, columns + 1))
    np.add.at(changes, (row[cell], (spans[:, 0] - first) // width), 1)
    np.add.at(changes, (row[cell], (spans[:, 1] - first) // width + 1), -1)
    middles = first + width // 2 + width * np.arange(columns)
    return Grid(tuple(cells[n] for n in shown), middles, changes.cumsum(axis=1)[:-1, :-1])


def _ranked(cases: Iterable[Case]) -> list[Case]:
    def urgency(case: Case) -> tuple[int, datetime, str]:
        return SEVERITIES.index(case.incident.severity), case.incident.raised, case.incident.id

    return sorted(cases, key=urgency, reverse=True)
