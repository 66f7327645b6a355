"""The pseudonym under which sinks and Nnwdaf consumers know an incident's subscriber."""

from datetime import timedelta

from cellward.alerts.database import Database
from cellward.alerts.records import StoredIncident
from cellward.alerts.settings import AlertSettings
from cellward.privacy.pseudonyms import Pseudonyms


class IncidentPseudonyms:
    """An incident keeps its pseudonym through a rotation, and through a change of `rotate_days`.

    Under two pseudonyms, its id would link the subscriber's other incidents under both.
    """

    def __init__(self, key: str, settings: AlertSettings) -> None:
        self._key, self._days = key, settings.rotate_days
        # A store that records no rotation is from a version whose default was none.
        self._unrecorded = self._days if "rotate_days" in settings.model_fields_set else 0
        self._earlier: dict[str, str] = {}
        """By an incident's reference, the `rotate_days` under which it was first sent."""

    def apply_rotation(self, database: Database) -> None:
        """Use `rotate_days` for all incidents without an event so far. Call it before `of`."""
        with database.writing() as db:
            before = float(db.shelved("settings", "rotate_days") or self._unrecorded)
            if before != self._days:
                db.execute(
                    "INSERT OR IGNORE INTO documents SELECT 'rotate_days', reference, ?, ?"
                    " FROM incidents WHERE told IS NOT NULL",
                    (db.micros, str(before)),
                )
            db.shelve("settings", "rotate_days", str(self._days))
            db.execute(
                "DELETE FROM documents WHERE shelf = 'rotate_days'"
                " AND name NOT IN (SELECT reference FROM incidents)"
            )
            self._earlier = db.shelf("rotate_days")

    def of(self, incident: StoredIncident) -> str:
        """32 hexadecimal digits, for the period in which the incident started."""
        days = float(self._earlier.get(incident.reference, self._days))
        pseudonyms = Pseudonyms(self._key, timedelta(days=days) or None)
        return pseudonyms.of(incident.entity, incident.start)
