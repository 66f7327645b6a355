"""`anonymize`: a copy of a table without identifiers, small crowds or exact places."""

import re
import secrets
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from cellward.arrays import Doubles, Indices
from cellward.errors import CellwardError
from cellward.privacy import locations, masking
from cellward.privacy.anonymisation import DEFAULT_K, Anonymisation
from cellward.privacy.pseudonyms import Pseudonyms
from cellward.privacy.secret import own_secret
from cellward.studies.data import Place, refuse_to_overwrite
from cellward.studies.progress import SILENT, Progress
from cellward.telemetry import names, ncsrd, personal, strays
from cellward.telemetry.formats import file_source, read_errors
from cellward.telemetry.identifiers import is_permanent
from cellward.telemetry.influx import pivoted
from cellward.telemetry.mapping import NONE
from cellward.telemetry.parsing import Parser
from cellward.telemetry.profiles import NCSRD, recognise
from cellward.telemetry.settling import require, well_known
from cellward.telemetry.source import POSITION, Source
from cellward.telemetry.writing import require_format, write_table

_AREA = re.compile(
    r"""
    (cell\d+|serving|home|source|target|nr|lte|ue|ran|tac)?(  # as in cell_1_cell_id or ran_plmn
        (cell|gnb|enb|gnodeb|enodeb|node|site|sector|beam)(id|identity|name|index)?
        |ranid|pci|nci|eci|[en]?cgi|tac|tai|trackingarea(code)?|plmn(id)?
        |zip(code)?|post(al)?code|city|district|region|country
    )""",
    re.VERBOSE,
)
"""The whole name of a cell or another area, in lower case and without punctuation."""


def anonymize(
    data: Place,
    out: Place,
    settings: Anonymisation | None = None,
    *,
    time_format: str | None = None,
    progress: Progress = SILENT,
) -> dict[str, str]:
    """Write the copy to `out`, whole or not at all, and say what was done to it."""
    settings, out = settings or Anonymisation(), Path(out)
    refuse_to_overwrite(data, out, settings.key)
    require_format(out)
    progress.stage("Reading")
    with read_errors(data):
        source = pivoted(file_source(Path(data)))
        copy = _Copy(source, settings, time_format)
    progress.stage("Anonymising")
    table = copy.anonymised()
    progress.stage("Writing")
    write_table(table, out, source.separator)
    return {"Written": f"{table.height:,} rows to {out}"} | copy.facts


class _Copy:
    """The whole table in memory, since crowds, traces and stray identifiers span all of it."""

    def __init__(self, source: Source, settings: Anonymisation, time_format: str | None) -> None:
        self._source, self._settings = source, settings
        self.facts: dict[str, str] = {}
        dropped = self._named(*settings.drop)
        present = [name for name in source.names if name]
        if len(set(present)) < len(present):
            raise CellwardError(f"{source.origin} has two columns of one name: rename one.")
        batches = list(source.batches(present))
        if not any(map(len, batches)):
            raise CellwardError(f"{source.origin} has no rows: export it again.")
        self._raw = pl.concat(batches, rechunk=True)
        self._parser = Parser(source, Counter())
        self._columns = {name: self._raw[name] for name in present if name not in dropped}
        for name, column in self._columns.items():
            if column.dtype.is_nested() or column.dtype == pl.Binary:
                raise CellwardError(f"{name!r} cannot be searched for identifiers: --drop it.")
        self._entity = self._role("entity")
        self._time, self._times = self._clock(time_format)
        self._owner = np.zeros(self._raw.height, np.int64)
        if self._entity:
            who = self._raw.with_columns(strays.without_point(self._raw[self._entity]))
            self._owner = masking.classes(self._parser.identifiers(who, self._entity).to_frame())

    def anonymised(self) -> pl.DataFrame:
        settings = self._settings
        kept = self._named(*settings.keep)
        if self._entity in kept:
            raise CellwardError(f"{self._entity!r} names the subscribers, and cannot be kept.")
        pairs = personal.place_pairs(name for name in self._columns if name not in kept)
        identifiers = self._identifiers(kept)
        known = strays.Known(self._raw[name] for name in identifiers)
        if known.in_names(list(self._columns)):
            raise CellwardError("A column's name holds an identifier: rename it, or --drop it.")
        self._settle_labels()
        self._redact([n for n in self._columns if n not in (*identifiers, self._time)], known)
        self._blur(pairs)
        general = self._generalise(identifiers)
        self._rename([n for n in identifiers if n in self._columns and n not in general])
        self._parser.finish()
        plain = (name for name in self._columns if name not in (*kept, *identifiers))
        named = self._named(*settings.quasi, written=True)
        quasi = dict.fromkeys([*general, *named, *filter(_is_quasi_identifier, plain)])
        return self._crowded(pl.DataFrame(self._columns), list(quasi))

    def _named(self, *given: str, written: bool = False) -> list[str]:
        found = [name for one in given for name in require(self._source, one)]
        if written and (gone := set(found) - self._columns.keys()):
            raise CellwardError(f"{gone.pop()!r} is dropped, and can take no other rule.")
        return found

    def _role(self, role: str) -> str | None:
        if given := getattr(self._settings, role):
            return None if given.lower() == NONE else self._named(given)[0]
        return well_known(role, self._source.names, recognise(self._source.names), timed=True)

    def _clock(self, form: str | None) -> tuple[str | None, pl.Series]:
        """The time column and its microseconds. One that no rule needs may be unreadable."""
        settings, name = self._settings, self._role("time")
        needed = settings.rotation or settings.time or form or name in self._named(*settings.bins)
        if name:
            with suppress(*(() if needed else (CellwardError,))):
                return name, self._parser.times(self._raw, name, form)
        elif settings.rotation:
            raise CellwardError("Pseudonyms rotate by the rows' times: name their column, --time.")
        return None, pl.zeros(self._raw.height, pl.Int64, eager=True)

    def _identifiers(self, kept: list[str]) -> list[str]:
        """The columns that hold identifiers. Dropped columns count."""
        settings = self._settings
        given = [self._entity, *self._named(*settings.identifiers)]
        free = [
            column
            for column in self._raw
            if column.name not in (*kept, self._time, POSITION)
            and column.dtype not in (pl.Binary, pl.Duration)
            and not column.dtype.is_nested()
        ]
        found = {c.name: c for c in free if c.name in given or personal.is_personal(c.name)}
        free = [c for c in free if c.name not in found and not personal.is_place(c.name)]
        while more := list(filter(strays.Known(found.values()).fill, free)):
            found |= {column.name: column for column in more}
            free = [column for column in free if column.name not in found]
        if not found and not (self._entity or settings.entity):
            raise CellwardError(
                f"{self._source.origin} has no known identifier: give --entity, "
                f"or --entity {NONE} if all rows are of one device."
            )
        owner = self._owner
        if found and not self._entity:  # The most lasting identifier stands in for it.
            owner = masking.classes(min(found.values(), key=pl.Series.n_unique).to_frame())
        # For these the check of k-anonymity answers.
        ruled = self._named(*settings.bins, *settings.prefixes, *settings.quasi)
        others = [column for column in free if column.name not in ruled]
        return [*found, *strays.singling_out(others, owner, found.values())]

    def _settle_labels(self) -> None:
        """Who took part in one of NCSRD's attacks can be told only from the raw IMEISV."""
        wanted = ncsrd.NUMBER, "imeisv", "malicious"
        number, imeisv, flag = (names.find(name, list(self._columns)) for name in wanted)
        if recognise(self._source.names) is not NCSRD or not (number and imeisv):
            return
        marked = self._parser.labels(self._raw, number)
        malicious = self._parser.labels(self._raw, flag) if flag else 1
        devices = strays.spelled(self._raw[imeisv])
        own = ncsrd.kind_by_number(pl.lit(devices), pl.lit(marked), pl.lit(malicious))
        if (changed := pl.select(own).to_series() != marked).any():
            self._columns[number] = marked.set(changed.fill_null(False), 0)
            self.facts["Labels"] = f"{number} is now 0 in {changed.sum():,} rows of bystanders"

    def _redact(self, columns: list[str], known: strays.Known) -> None:
        counts = []
        for name in columns:
            before = self._columns[name]
            self._columns[name] = after = known.cut_from(before)
            if count := after.ne_missing(before.cast(after.dtype)).sum():
                counts.append(f"{name} ({count:,} rows)")
        self.facts["Identifiers cut from"] = ", ".join(counts) or "no other column"
        if worded := [name for name in columns if strays.holds_words(self._columns[name])]:
            self.facts["Words that stay"] = f"{', '.join(worded)}: --drop any that name people"

    def _blur(self, pairs: list[tuple[str, str]]) -> None:
        """No report is shared by two pseudonyms, since it would link them."""
        budget = self._settings.locations
        if budget.reports < len(pairs):
            raise CellwardError(f"{len(pairs)} places a row need a larger --trace-epsilon.")
        if not pairs:
            return
        period = masking.periods(self._times, self._settings.rotation)
        pseudonym = masking.classes(pl.DataFrame({"owner": self._owner, "period": period}))
        most = int(masking.crowd_sizes(self._owner, pseudonym).max())
        epsilon, reports = locations.divided(budget.epsilon, budget.reports // len(pairs), most)
        order = np.lexsort((self._times.to_numpy(), pseudonym))
        for pair in pairs:
            true = np.column_stack([self._parser.numbers(self._raw, name) for name in pair])
            if (np.abs(true) > (90, 360)).any():
                raise CellwardError(f"{' and '.join(pair)} are not degrees: --drop or --keep them.")
            released, rows = np.full_like(true, np.nan), order[np.isfinite(true[order]).all(1)]
            outcome = "no row has both"
            if len(rows):
                true, trace = true[rows], pseudonym[rows]
                released[rows] = seen = locations.blurred_traces(true, trace, epsilon, reports)
                outcome = _error_and_risk(true, seen, self._owner[rows], trace)
            self.facts[", ".join(pair)] = outcome
            for name, degrees in zip(pair, released.T, strict=True):
                self._columns[name] = pl.Series(degrees, nan_to_null=True)
        self.facts["Location privacy"] = (
            f"ε = {epsilon:.3g} per km for a report, and at most "
            f"{budget.reports * budget.epsilon:g} per km for a subscriber's trace"
            + (f", which up to {most:,} pseudonyms share" if most > 1 else "")
        )

    def _generalise(self, identifiers: list[str]) -> list[str]:
        done = []
        for given, width in self._settings.bins.items():
            for name in self._named(given, written=True):
                if name in identifiers:
                    raise CellwardError(f"{name!r} holds identifiers: give it a --prefix, no bins.")
                if name == self._time:
                    micros = masking.binned(self._times, width * 1e6).cast(pl.Int64)
                    self._columns[name] = micros.cast(pl.Datetime("us", "UTC"))
                else:
                    now = self._raw.with_columns(self._columns[name].alias(name))
                    self._columns[name] = masking.binned(self._parser.numbers(now, name), width)
                done.append(name)
        for given, length in self._settings.prefixes.items():
            for name in self._named(given, written=True):
                text = strays.spelled(self._columns[name])
                if name in identifiers and (text.str.len_chars() <= length).any():
                    raise CellwardError(f"A prefix of {length} leaves {name!r} whole: lower it.")
                self._columns[name] = masking.shortened(text, length)
                done.append(name)
        return done

    def _rename(self, columns: list[str]) -> None:
        settings = self._settings
        key = own_secret(settings.key) if settings.key else secrets.token_hex(32)
        renamer = masking.Renamer(Pseudonyms(key, settings.rotation))
        for name in columns:
            self._columns[name] = renamer.renamed(strays.spelled(self._raw[name]), self._times)
        self.facts["Pseudonyms"] = ", ".join(columns) or "none"
        self.facts["Key"] = str(settings.key or "made for this file and forgotten")
        if hours := settings.rotation_hours:
            self.facts["Rotation"] = (
                f"every {hours} h: the ε of a model trained on this copy holds for that long a "
                "part of a subscriber's rows"
            )

    def _crowded(self, table: pl.DataFrame, quasi: list[str]) -> pl.DataFrame:
        """The table, if k subscribers share each combination of the quasi-identifiers."""
        if not quasi and self._settings.k is None:
            self.facts["k-anonymity"] = "not checked: no quasi-identifier was found or named"
            return table
        k, over = self._settings.k or DEFAULT_K, ", ".join(quasi) or "the whole table"
        one_device = self._settings.entity and not self._entity
        if k > 1 and not (one_device or is_permanent(self._entity)):
            raise CellwardError(
                f"k-anonymity over {over} counts subscribers, and no column is known to stay the "
                "same when one reconnects: name one as --entity, or give up k-anonymity with --k 1."
            )
        kind = masking.classes(table[quasi]) if quasi else np.zeros_like(self._owner)
        sizes = masking.crowd_sizes(kind, self._owner)
        safe = sizes >= k
        if not (safe.all() or (safe.any() and self._settings.suppress)):
            cures = ["--suppress these rows"] if safe.any() else []
            if quasi:
                cures.append("generalise those columns with --prefix or --bins, --drop them")
            raise CellwardError(
                f"In {np.count_nonzero(~safe):,} of {len(safe):,} rows, fewer than {k} subscribers "
                f"share the values of {over}: {''.join(f'{cure}, or ' for cure in cures)}lower --k."
            )
        self.facts["k-anonymity"] = (
            f"k = {sizes[safe].min():,} over {over}, with {np.count_nonzero(~safe):,} "
            f"rows left out; {masking.singled_out(kind[safe], self._owner[safe]):.1%} of the "
            "subscribers still have a set of combinations that is theirs alone"
        )
        return table.filter(safe)


def _is_quasi_identifier(name: str) -> bool:
    """Whether the name is that of a cell or another area, which others may know of a person."""
    return names.is_site(name) or bool(_AREA.fullmatch(names.key(name)))


def _error_and_risk(true: Doubles, seen: Doubles, owner: Indices, trace: Indices) -> str:
    """A line on (rows, 2) degrees before and after the noise, sorted by `owner` and `trace`."""
    loss = locations.distances(true, seen)
    noised, raw = (locations.reidentified(true, one, owner, trace) for one in (seen, true))
    return (
        f"moved {loss.mean():.2f} km on average, 95% within {np.quantile(loss, 0.95):.2f} km; "
        f"an attacker re-identifies {noised:.1%} of the traces, and {raw:.1%} of the raw ones"
    )
