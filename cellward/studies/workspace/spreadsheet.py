"""Incidents as CSV in which no text can become a formula."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence

from cellward.alerts.records import Action
from cellward.studies.workspace.desks import Case

_COLUMNS = (
    *("id", "edge", "entity", "cell", "start", "raised", "end", "alerts", "peak_score"),
    *("severity", "state", "silenced", "campaign", "threat", "explanation", "comments"),
)
# Where semicolons separate columns, a spreadsheet may start a cell in the middle of ours.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def incidents_csv(cases: Sequence[Case], record: Iterable[tuple[str, Action]]) -> bytes:
    """`record` holds the actions, each with its edge."""
    said: dict[tuple[str, str], list[str]] = {}
    for edge, one in record:
        if one.comment:
            said.setdefault((edge, one.subject), []).append(f"{one.actor}: {one.comment}")
    rows = (
        incident.model_dump(mode="json")
        | {
            "edge": edge,
            "threat": incident.threat and incident.threat.label,
            "explanation": incident.explanation and incident.explanation.sentence,
            "comments": "\n".join(said.get((edge, incident.id), ())),
        }
        for edge, incident in cases
    )
    return _csv(_COLUMNS, rows)


def history_csv(actions: Sequence[Action]) -> bytes:
    return _csv(tuple(Action.model_fields), (one.model_dump(mode="json") for one in actions))


def _csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_inert(row[column]) for column in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(value: object) -> object:
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value
