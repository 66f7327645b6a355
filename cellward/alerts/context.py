"""The scores and KPIs around one incident, beside those of its cell's other subscribers."""

import math
from datetime import datetime, timedelta

import numpy as np

from cellward.alerts.incidents import Incident, micros, moment
from cellward.arrays import Doubles, Floats, Indices
from cellward.detector.explain.expectation import expected_rows
from cellward.detector.model import Model
from cellward.settings import Settings
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

BEFORE = timedelta(minutes=30)
AFTER = timedelta(minutes=10)
MAX_POINTS = 2000
_PEER_POINTS, _PEER_ROWS = 200, 200_000


class Band(Settings):
    """The 10th, 50th and 90th percentile at each time."""

    low: list[float]
    median: list[float]
    high: list[float]


class Context(Settings):
    """Every list but those of `peers` has one entry for each of `times`. KPIs are in real units."""

    times: list[datetime]
    scores: list[float | None]
    """None where no full window ends."""
    threshold: float
    actual: dict[str, list[float]]
    expected: dict[str, list[float | None]]
    peer_count: int
    peer_times: list[datetime]
    peers: dict[str, Band]
    window: list[list[float]] | None = None
    """(steps, KPIs of `actual`): every row of the incident's window with the highest score."""
    model: str | None = None
    """The digest of the model that gave `scores`."""


def context_of(
    incident: Incident, telemetry: Telemetry, model: Model, threshold: float
) -> Context | None:
    """None if `telemetry` has no row of the subscriber near the incident."""
    if incident.entity not in telemetry.subscribers:
        return None
    first, last = micros(incident.start - BEFORE), micros(incident.end + AFTER)
    near = (telemetry.time >= first) & (telemetry.time <= last)
    mine = telemetry.subscriber == telemetry.subscribers.index(incident.entity)
    own = telemetry.take(near & mine)
    if not len(own.time):
        return None
    steps = model.architecture.window
    ends = window_ends(own, steps)
    scores = np.full(len(own.time), np.nan)
    foreseen = expected_rows(model, own.values, ends).astype(np.float64)
    if len(ends):
        scores[ends] = model.score(own.values, ends)
    shown = _peaks(scores)
    within = ends[
        (micros(incident.start) <= own.time[ends]) & (own.time[ends] <= micros(incident.end))
    ]
    stop = within[np.argmax(scores[within])] + 1 if len(within) else None
    if telemetry.cell is not None and own.cell is not None:
        at_raising = np.searchsorted(own.time[:-1], micros(incident.raised))
        near &= telemetry.cell == own.cell[at_raising]
    peers = np.flatnonzero(near & ~mine)
    drawn = np.random.default_rng(0).choice(peers, min(len(peers), _PEER_ROWS), replace=False)
    peer_times, bands = _bands(telemetry.time[drawn], telemetry.values[drawn], len(shown))
    kpis = list(enumerate(telemetry.mapping.features))
    return Context(
        times=[moment(time) for time in own.time[shown].tolist()],
        scores=_listed(scores[shown]),
        threshold=threshold,
        actual={kpi: own.values[shown, column].tolist() for column, kpi in kpis},
        expected={kpi: _listed(foreseen[shown, column]) for column, kpi in kpis},
        peer_count=int(np.count_nonzero(np.bincount(telemetry.subscriber[peers]))),
        peer_times=peer_times,
        peers={
            kpi: Band(**dict(zip(Band.model_fields, bands[:, :, column].T.tolist(), strict=True)))
            for column, kpi in kpis
        },
        window=None if stop is None else own.values[stop - steps : stop].tolist(),
        model=model.digest,
    )


def _peaks(scores: Doubles) -> Indices:
    """At most `MAX_POINTS` rows: of each stretch, the one with the highest score."""
    stretches = np.array_split(np.arange(len(scores)), min(len(scores), MAX_POINTS))
    ranked = np.nan_to_num(scores, nan=-np.inf)
    return np.array([rows[np.argmax(ranked[rows])] for rows in stretches])


def _bands(time: Indices, values: Floats, points: int) -> tuple[list[datetime], Doubles]:
    """Of (rows,) times and their values: each stretch's middle, and its (3, KPIs) percentiles."""
    if not len(time):
        return [], np.empty((0, 3, values.shape[1]))
    order = np.argsort(time)
    width = np.ptp(time) // min(points, _PEER_POINTS) + 1
    stretches = np.split(order, np.flatnonzero(np.diff((time[order] - time.min()) // width)) + 1)
    return (
        [moment(int(time[rows[len(rows) // 2]])) for rows in stretches],
        np.array([np.percentile(values[rows], [10, 50, 90], axis=0) for rows in stretches]),
    )


def _listed(values: Doubles) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]
