"""What a checkpoint leaves to be sent, and its delivery. Any parcel may be delivered twice."""

import logging
from functools import cached_property

import polars as pl

from cellward.alerts.incidents import Incident
from cellward.alerts.store import IncidentStore
from cellward.edge.live.checkpoints import Checkpoints, Kind, Parcel
from cellward.edge.live.describing import Describer
from cellward.edge.live.settings import Live
from cellward.edge.live.tracker import Findings
from cellward.settings import Settings
from cellward.telemetry.mapping import Mapping
from cellward.telemetry.rows import feature_columns
from cellward.telemetry.streams.feed import DeadLetter
from cellward.telemetry.streams.influx_client import TIME, Influx, PointsRefused
from cellward.telemetry.streams.kafka_writer import KafkaWriter, Letter
from cellward.telemetry.streams.places import Topic


class _Incidents(Settings):
    ongoing: list[Incident]
    closed: list[Incident]


def parcels_of(found: Findings, dead: list[DeadLetter], copy: pl.DataFrame | None) -> list[Parcel]:
    parcels = []
    if found.ongoing or found.closed:
        text = _Incidents(ongoing=found.ongoing, closed=found.closed).model_dump_json()
        parcels.append(Parcel("incidents", pl.concat(found.raising or [pl.DataFrame()]), text))
    if dead:
        parcels.append(Parcel("dead letters", pl.DataFrame(dead, DeadLetter._fields, orient="row")))
    if copy is not None:
        parcels.append(Parcel("copies", copy))
    if found.scores:
        parcels.append(Parcel("scores", pl.concat(found.scores)))
    return parcels


class Post:
    """Only the leading replica delivers, which keeps each kind of parcel in order."""

    def __init__(
        self,
        live: Live,
        mapping: Mapping,
        checkpoints: Checkpoints,
        store: IncidentStore,
        describer: Describer,
    ) -> None:
        self._live, self._mapping, self._checkpoints = live, mapping, checkpoints
        self._store, self._describer = store, describer
        places = {"copies": live.copy_to, "scores": live.scores_to}
        self._influx = {kind: Influx(place) for kind, place in places.items() if place}

    def deliver_next(self, kind: Kind) -> bool:
        """Whether there was a parcel."""
        if (waiting := self._checkpoints.oldest_parcel(kind)) is None:
            return False
        number, parcel = waiting
        if kind == "incidents":
            self._record(parcel)
        elif kind == "dead letters":
            self._dead_letters.write(map(self._letter, parcel.table.iter_rows()))
        elif kind in self._influx:
            self._write_points(parcel)
        self._checkpoints.delivered(number)
        return True

    def _record(self, parcel: Parcel) -> None:
        news = _Incidents.model_validate_json(parcel.text)
        for incidents in self._describer.sights(news.ongoing + news.closed, parcel.table):
            self._store.record(incidents[: len(news.ongoing)], incidents[len(news.ongoing) :])

    @cached_property
    def _dead_letters(self) -> KafkaWriter:
        source = self._live.source
        assert isinstance(source, Topic)
        name = self._live.dead_letters or f"{source.name}.dead-letters"
        return KafkaWriter(source.changed(name=name))

    def _letter(self, row: tuple[bytes, str, int, int]) -> Letter:
        letter = DeadLetter(*row)
        value, reason, partition, offset = (
            letter if self._live.dead_letter_bodies else letter.redacted()
        )
        topic = self._live.source.name
        headers = {"reason": reason, "topic": topic, "partition": partition, "offset": offset}
        return Letter(value, None, [(name, str(text).encode()) for name, text in headers.items()])

    def _write_points(self, parcel: Parcel) -> None:
        mapping = self._mapping
        tags = {mapping.entity or "entity": "entity"}
        fields = {"score": "score", "alert": "alert"}
        if parcel.kind == "copies":
            roles = {mapping.cell: "cell", mapping.label: "label"}
            tags |= {name: role for name, role in roles.items() if name and name not in tags}
            fields = dict(zip(mapping.features, feature_columns(mapping), strict=True))
        table = parcel.table.cast({pl.Boolean: pl.Float32})
        points = pl.DataFrame({name: table[held] for name, held in (tags | fields).items()})
        points = points.with_columns((table["time"] * 1000).alias(TIME))
        try:
            self._influx[parcel.kind].write(points, list(tags))
        except PointsRefused as error:
            self._store.raise_notice(
                f"{parcel.kind} refused", "InfluxDB refuses points: see the log."
            )
            logging.getLogger("cellward").warning("%s", error)
        else:
            self._store.clear_notice(f"{parcel.kind} refused")
