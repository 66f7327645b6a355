"""An edge's private side. `Site.release` is the only way out."""

from dataclasses import dataclass

import numpy as np

from cellward.arrays import Flags, Floats
from cellward.detector.architecture import Architecture
from cellward.detector.descent import Descent
from cellward.detector.engine.interface import Engine, open_engine
from cellward.detector.explain.importance import summed_shares
from cellward.detector.histograms import histograms
from cellward.detector.model import Model
from cellward.detector.order import (
    CountOrder,
    HistogramOrder,
    ImportanceOrder,
    Order,
    ThreatOrder,
    TrainOrder,
    charged_plan,
    planned_steps,
)
from cellward.detector.scaling import scale
from cellward.detector.training import Units, local_update
from cellward.edge.policy import OrderRefused
from cellward.errors import CellwardError
from cellward.federation.messages import weights_from_bytes
from cellward.privacy.ledger import Ledger
from cellward.privacy.plan import Unit
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends
from cellward.threats.examples import Examples
from cellward.threats.moments import moments_of

_WINDOWS_COUNTED = 32


def training_units(telemetry: Telemetry, usable: Flags, window: int, unit: Unit) -> Units:
    """The windows within the (rows,) `usable` rows. As units of their own, they never overlap."""
    ends = window_ends(telemetry, window, usable=usable, disjoint=unit == "window")
    owner = np.arange(len(ends)) if unit == "window" else telemetry.subscriber[ends]
    return Units.grouped(scale(telemetry.values), ends, owner)


@dataclass
class Site:
    telemetry: Telemetry
    usable: Flags
    """(rows,) those that may be trained on."""
    ledger: Ledger | None
    """Pays before each release. None without privacy, or behind a `Guard`, which pays itself."""
    device: str = "cpu"
    examples: Examples | None = None
    """Of threats. Without them, the edge takes no part in training a threat classifier."""
    attacks: Flags | None = None
    """(rows,) those labelled as attacks that may be counted for a shared threshold."""

    def __post_init__(self) -> None:
        self._units: tuple[tuple[int, Unit], Units] | None = None
        self._engine: tuple[Architecture, Engine] | None = None

    def check(self, order: Order, weights: bytes) -> None:
        """Raise unless the site can answer `order`. That depends on none of its rows."""
        work = order.work
        if order.features != self.telemetry.mapping.features:
            raise OrderRefused("The order names other features than the edge collects.")
        if isinstance(work, ThreatOrder) and not (self.examples and self.examples.fit(work)):
            raise CellwardError("This edge offers no such examples of threats.")
        if architecture := getattr(work, "architecture", None):
            if architecture.features != len(order.features):
                raise OrderRefused("The model reads other features than the edge collects.")
            weights_from_bytes(weights, architecture.size)

    def release(self, order: Order, weights: bytes) -> Floats:
        """The (order.work.size,) noisy vector that `order` asks for, within its bound."""
        work = order.work
        self.check(order, weights)
        if self.ledger is not None:
            plan = charged_plan(work, self.ledger.limits.edges)
            self.ledger.charge(plan, work.task, planned_steps=planned_steps(work))
        if isinstance(work, ThreatOrder):
            vector = self._moments(work)
        elif isinstance(work, CountOrder):
            vector = self._count(work)
        elif isinstance(work, HistogramOrder):
            vector = self._histograms(work, weights)
        elif isinstance(work, ImportanceOrder):
            vector = self._importance(work, weights)
        else:
            vector = self._train(work, weights)
        # The margin keeps float32 rounding inside the bound.
        norm = float(np.linalg.norm(vector.astype(np.float64)))
        return vector / np.float32(max(1.0, norm / (0.999 * work.bound)))

    def _count(self, work: CountOrder) -> Floats:
        return work.plan.noised(np.array([float(len(self.units_of(work.window, work.plan.unit)))]))

    def _histograms(self, work: HistogramOrder, weights: bytes) -> Floats:
        shape, plan = work.architecture, work.plan
        units = self.units_of(shape.window, plan.unit)
        quiet, _ = units.draw(np.arange(len(units)), _WINDOWS_COUNTED)
        attacks = np.zeros_like(self.usable) if self.attacks is None else self.attacks
        disjoint = plan.unit == "window"
        loud = window_ends(self.telemetry, shape.window, usable=attacks, disjoint=disjoint)
        ends = np.concatenate([quiet, loud])
        scores = self._engine_for(shape).score(
            weights_from_bytes(weights, shape.size), units.rows, ends
        )
        owner = np.arange(len(ends)) if disjoint else self.telemetry.subscriber[ends]
        return plan.noised(histograms(scores, attacks[ends], owner, work.borders))

    def _importance(self, work: ImportanceOrder, weights: bytes) -> Floats:
        shape, telemetry = work.architecture, self.telemetry
        model = Model(telemetry.mapping.features, shape, weights_from_bytes(weights, shape.size))
        units = self.units_of(shape.window, work.plan.unit)
        return work.plan.noised(summed_shares(model, telemetry.values, units.ends, units.offsets))

    def _moments(self, work: ThreatOrder) -> Floats:
        assert self.examples is not None
        return work.plan.noised(moments_of(self.examples, work))

    def _train(self, work: TrainOrder, weights: bytes) -> Floats:
        architecture = work.architecture
        return local_update(
            self._engine_for(architecture),
            weights_from_bytes(weights, architecture.size),
            self.units_of(architecture.window, work.plan.unit),
            work.own_plan,
            work.recipe,
            Descent(architecture, work.noise),
            work.expected,
        )

    def _engine_for(self, architecture: Architecture) -> Engine:
        if self._engine is None or self._engine[0] != architecture:
            self._engine = architecture, open_engine(architecture, self.device)
        return self._engine[1]

    def units_of(self, window: int, unit: Unit) -> Units:
        """The training windows. The last answer is kept."""
        if self._units is None or self._units[0] != (window, unit):
            self._units = (window, unit), training_units(self.telemetry, self.usable, window, unit)
        return self._units[1]
