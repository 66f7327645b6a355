"""From what a user says and what a table shows to a mapping."""

from collections import Counter
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cache

import polars as pl

from cellward.errors import CellwardError
from cellward.telemetry import names, ncsrd, personal
from cellward.telemetry.mapping import NONE, ROLES, Columns, Mapping
from cellward.telemetry.parsing import Parser, as_text
from cellward.telemetry.profiles import NCSRD, Profile, locate, recognise
from cellward.telemetry.source import Source

_SAMPLE = 5_000
_DATE = r"^\d{4}[-/.]\d\d[-/.]\d\d|^\d\d?:\d\d:\d\d| \d\d?:\d\d"
_EPOCH = r"^1\d{9}(\d{3}){0,3}([.,]\d+)?$"
_CODE = r"^\d+(\.\d+){3}|^\d[A-Za-z]+$"
_TRUTHS = ("class", "target", "groundtruth", "ismalicious", "attacklabel", "labels")
_STARTS_AS_NUMBER = r"^[-+−(]?[.,]?\d"


def settle(source: Source, columns: Columns) -> Mapping:
    """Fill in what `columns` leaves out. Unless given, `max_gap` is a stand-in for `clean`."""
    profile = recognise(source.names)
    sample = cache(lambda: sample_of(source))
    given = {role: getattr(columns, role) for role in ROLES}
    declined = tuple(role for role in ROLES if (given[role] or "").lower() == NONE)
    chosen = {
        role: _spelled(source, name)
        for role, name in given.items()
        if name and role not in declined
    }
    distinct = [name for role, name in chosen.items() if role != "cell"]
    if len(set(distinct)) < len(distinct):
        raise CellwardError("--time, --entity and --label name the same column: give each its own.")
    named = tuple(_spelled(source, name) for name in columns.features or ())
    for role in ROLES:
        if role not in (*chosen, *declined):
            free = [name for name in source.names if name not in chosen.values()]
            if found := well_known(role, free, profile, timed="time" in chosen):
                chosen[role] = found
    taken = {*chosen.values(), *named}
    if "label" not in (*chosen, *declined) and (label := _label_by_values(source, sample, taken)):
        chosen["label"] = label
    if "time" not in (*chosen, *declined):
        _refuse_overlooked_time(source, sample(), taken)
    if "entity" not in (*chosen, *declined):
        _refuse_overlooked_entity(source, sample(), taken, chosen.get("time"), columns.time_format)
    _refuse_giveaways(named, chosen)

    features = named or tuple(
        _spelled(source, name)
        for name in (profile.features if profile else ())
        if locate(name, source.names) and _spelled(source, name) not in taken
    )
    features = features or _numeric_columns(source, sample(), chosen)
    return Mapping.checked(
        profile=profile.name if profile else None,
        **{role: chosen.get(role) for role in ROLES},
        features=features,
        counters=_counters(features, columns.counters),
        max_gap=columns.max_gap or 1.0,
        time_format=columns.time_format,
        declined=declined,
        gap_rule="given" if columns.max_gap else "per subscriber",
        rnti_with_cell=True,
    )


def well_known(
    role: str, free: Sequence[str], profile: Profile | None, *, timed: bool
) -> str | None:
    """The column that fills a role by its name alone."""
    if role == "time":
        return "_time" if "_time" in free else names.first_found(names.TIME, free)
    if role == "cell":
        grouped = (name for name in names.CELL if locate(name, free))
        return names.first_found(names.CELL, free) or next(grouped, None)
    if role == "label":
        return names.first_found((ncsrd.NUMBER, "label") if profile is NCSRD else names.LABEL, free)
    # Without times, a run of RNTIs is one phone that reconnects; `settle` refuses any other.
    known = (*(profile.entity if profile else ()), *names.ENTITY, *(["rnti"] if timed else []))
    return names.first_found(known, free)


def require(source: Source, name: str) -> list[str]:
    """The columns that hold `name`, or an error that offers the nearest."""
    if found := locate(name, source.names):
        return found
    near = get_close_matches(name.lower(), [other.lower() for other in source.names], n=1)
    shown = ", ".join(repr(other[:40]) for other in source.names[:12])
    hint = f"is it {near[0]!r}?" if near else f"its columns begin {shown}."
    raise CellwardError(f"{source.origin} has no column {name!r}: {hint}")


def _spelled(source: Source, name: str) -> str:
    """The table's own spelling, unless the name stands for a column in each cell's group."""
    require(source, name)
    return names.find(name, source.names) or name


def sample_of(source: Source) -> dict[str, pl.Series]:
    """The first values of each column that has any, as text."""
    sample: dict[str, pl.Series] = {}
    wanted = [name for name in dict.fromkeys(source.names) if name]
    for batch in source.batches(wanted):
        for name in wanted:
            kind = batch[name].dtype
            if name not in sample and not (kind.is_nested() or kind in (pl.Binary, pl.Duration)):
                text = as_text(batch[name]).drop_nulls().head(_SAMPLE)
                if len(text):
                    sample[name] = text
        if len(sample) == len(wanted):
            break
    if not sample:
        raise CellwardError(f"{source.origin} has no rows: export it again.")
    return sample


def holds_numbers(text: pl.Series) -> bool:
    """A column of damaged numbers (13/0, 5%) counts, so that it is refused and not lost."""
    return _mostly(text, _STARTS_AS_NUMBER) and not _mostly(text, rf"{_DATE}|{_CODE}")


def _label_by_values(
    source: Source, sample: Callable[[], dict[str, pl.Series]], taken: set[str]
) -> str | None:
    """A column with a name such as `class`, if it holds 0 and 1 or calls some rows benign."""
    for name in filter(names.is_label, source.names):
        if name not in taken and (text := sample().get(name)) is not None:
            words = text.str.to_lowercase()
            if words.is_in(("benign", "normal")).any() or (
                names.key(name) in _TRUTHS and words.is_in(("0", "1", "false", "true")).all()
            ):
                return name
    return None


def _mostly(text: pl.Series, pattern: str) -> bool:
    return text.str.contains(pattern).sum() * 2 >= len(text)


def _refuse_overlooked_time(source: Source, sample: dict[str, pl.Series], taken: set[str]) -> None:
    for name, text in sample.items():
        if name in taken or names.is_identifier(name) or names.is_counter(name):
            continue
        # Times since 1970 share their first digits, which a rate of that size would not.
        epoch = _mostly(text, _EPOCH) and text.str.head(2).n_unique() <= 2
        if epoch or _mostly(text, _DATE):
            raise CellwardError(
                f"{source.origin}: {name!r} looks like a time. Give --time {name!r}, "
                f"or --time {NONE} to take the rows in order."
            )


def _refuse_overlooked_entity(
    source: Source,
    sample: dict[str, pl.Series],
    taken: set[str],
    time: str | None,
    form: str | None,
) -> None:
    """Suspect an identifier that varies, and words or RNTIs that alternate or reset the clock."""
    suspects = [
        name
        for name, text in sample.items()
        if name not in taken
        and not names.is_label(name)
        and not _mostly(text, _DATE)
        and (
            names.may_name_subscribers(name)
            or names.is_rnti(name)
            or not _mostly(text, rf"{_STARTS_AS_NUMBER}|(?i)^(true|false)$")
        )
    ]
    if not suspects:
        return
    # The whole table, since the second subscriber may begin anywhere.
    clocks = filter(None, (time, time and names.day_beside(time, source.names)))
    table = pl.concat(source.batches(list(dict.fromkeys((*suspects, *clocks)))))
    restarts = pl.repeat(False, table.height, eager=True)
    if time:
        times = Parser(source, Counter()).times(table, time, form)
        restarts = (times < times.shift()).fill_null(False)
        if restarts.sum() * 2 > table.height:  # Newest first.
            restarts = ~restarts
    for name in suspects:
        text = as_text(table[name])
        changes = text != text.shift()
        if text.drop_nulls().n_unique() in (1, text.count()):
            continue
        if (
            names.may_name_subscribers(name)
            or changes.sum() * 2 > text.count()
            or (changes & restarts).any()
        ):
            raise CellwardError(
                f"{source.origin}: {name!r} may tell subscribers apart. Give --entity {name!r}, "
                f"or --entity {NONE} if all rows are of one device."
            )


def _refuse_giveaways(features: Sequence[str], chosen: dict[str, str]) -> None:
    roles = {names.key(name): f"the {role} column" for role, name in chosen.items()}
    for number, name in enumerate(features):
        reason = (
            roles.get(names.key(name))
            or (names.is_label(name) and "a label")
            or (names.is_identifier(name) and "an identifier")
            or (name in features[:number] and "named twice")
        )
        if reason:
            raise CellwardError(f"{name!r} is {reason}: take it out of --features.")


def _numeric_columns(
    source: Source, sample: dict[str, pl.Series], chosen: dict[str, str]
) -> tuple[str, ...]:
    features = [
        name
        for name, text in sample.items()
        if name not in chosen.values()
        and not (names.is_identifier(name) or names.is_label(name) or names.is_clock(name))
        and not names.are_kin(name, chosen.get("label", ""))
        and not (names.is_site(name) or personal.is_coordinate(name))
        and holds_numbers(text)
    ]
    if not features:
        raise CellwardError(f"{source.origin} has no column of measurements: give --features.")
    return tuple(sorted(features, key=names.key))


def _counters(features: Sequence[str], given: Sequence[str] | None) -> tuple[str, ...]:
    if given is None:
        return tuple(filter(names.is_counter, features))
    for name in given:
        if names.find(name, features) is None:
            raise CellwardError(f"The counter {name!r} is not a feature: add it to --features.")
    return tuple(name for name in features if names.first_found(given, [name]))
