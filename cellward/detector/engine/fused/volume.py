"""The hardened model's least score. `likelihood_network.least_errors` is its definition."""

from cellward.detector import likelihood as model
from cellward.detector.engine.fused.functions import exp, log
from cellward.detector.engine.fused.layout import Layout
from cellward.detector.engine.fused.likelihood import LikelihoodHead, Whitening, contrasted
from cellward.detector.engine.jit.memory import Array
from cellward.detector.engine.jit.values import Value
from cellward.detector.scaling import SPAN


class HardenedHead(LikelihoodHead):
    def finish(self) -> None:
        super().finish()
        excess = self._excess_of_volume()
        least = (excess * model.BULK).at_most(model.MOST_BULK) + excess * model.EXCESS
        self.scores[0] = self.scores[0].at_least(least)

    def _excess_of_volume(self) -> Value:
        layout = self.layout
        whitening = Whitening(layout, _volume(layout, self.windows))
        whitening.forward(0)
        excesses, total = (
            contrasted(layout, whitening.white.at(0), 1),
            layout.variable(layout.lanes),
        )
        for feature in layout.loop(self.features):
            excess = excesses[feature].at_least(0)
            total.value += excess * excess
        return total.value


def _volume(layout: Layout, windows: Array) -> Array:
    """(1, features) from (steps, features), both scaled."""
    steps, features = windows.shape
    volume = layout.allocate(layout.lanes, 1, features)
    for feature in layout.loop(features):
        total = layout.variable(layout.lanes)
        for sample in layout.loop(steps):
            total.value += exp((windows[sample, feature] * SPAN).at_least(0)) - 1
        mean = total.value / steps
        volume[0, feature] = (log(mean + 1) / SPAN).where(mean > model.LEAST_VOLUME, 0)
    return volume
