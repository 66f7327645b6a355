"""The outcome of `compare`, as it is stored, tabled and plotted."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple, Self

from plotly.graph_objects import Figure, Scatter

from cellward.privacy.plan import Unit
from cellward.settings import Settings
from cellward.studies import figures
from cellward.studies.page import Section, write_page

FILE = "compare.json"


class Contender(NamedTuple):
    name: str
    epsilon: float | None
    baseline: bool = False


class Spread(Settings):
    median: float
    least: float
    most: float


class Standing(Settings):
    name: str
    epsilon: float | None
    baseline: bool
    measures: dict[str, Spread]

    @classmethod
    def over(cls, contender: Contender, runs: Sequence[Mapping[str, float | None]]) -> Self:
        values = {key: [v for run in runs if (v := run[key]) is not None] for key in runs[0]}
        measures = {
            key: Spread(median=median(found), least=min(found), most=max(found))
            for key, found in values.items()
            if found
        }
        return cls(**contender._asdict(), measures=measures)

    @property
    def budget(self) -> str:
        return "none" if self.epsilon is None else f"{self.epsilon:g}"


class Comparison(Settings):
    format: Literal[1] = 1
    unit: Unit
    runs: int
    standings: tuple[Standing, ...]

    @property
    def caption(self) -> str:
        return (
            f"Medians of {self.runs} runs, with the range of the first measure. "
            "Each ε is that of one training, over all edges. "
            "Thresholds come from held-out benign training data. These figures are not private."
        )

    def rows(self) -> list[dict[str, str]]:
        rows = []
        for standing in self.standings:
            row = {"detector": standing.name, f"ε per {self.unit}": standing.budget}
            for place, (name, spread) in enumerate(standing.measures.items()):
                form = _form(name)
                row[name] = f"{spread.median:{form}}"
                if place == 0:
                    row[name] += f" ({spread.least:{form}} to {spread.most:{form}})"
            rows.append(row)
        return rows

    def figures(self) -> list[Figure]:
        return [self._figure(name) for name in list(self.standings[0].measures)[:2]]

    def write(self, folder: Path) -> None:
        self.save(folder / FILE, private=True)
        section = Section("Detectors", self.caption, self.rows(), self.figures())
        write_page(folder / "compare.html", "Comparison", [section])

    def _figure(self, measure: str) -> Figure:
        figure = figures.blank(f"{measure}: median and range", measure, "")
        for budget in dict.fromkeys(standing.budget for standing in self.standings):
            own = [standing for standing in self.standings if standing.budget == budget]
            spreads = [standing.measures[measure] for standing in own]
            errors = {
                "array": [spread.most - spread.median for spread in spreads],
                "arrayminus": [spread.median - spread.least for spread in spreads],
            }
            figure.add_trace(
                Scatter(
                    x=[spread.median for spread in spreads],
                    y=[standing.name for standing in own],
                    error_x=errors,
                    mode="markers",
                    orientation="h",
                    name=budget,
                )
            )
        spreads = [standing.measures[measure] for standing in self.standings]
        low, high = min(one.least for one in spreads), max(one.most for one in spreads)
        margin = 0.05 * (high - low) or 0.01  # Grouped markers would start the axis at zero.
        return figure.update_xaxes(range=[low - margin, high + margin]).update_layout(
            scattermode="group", legend_title=f"ε per {self.unit}", yaxis_autorange="reversed"
        )


def _form(measure: str) -> str:
    if measure.startswith("found at"):
        return ".0%"
    return {"AUC": ".3f", "F1": ".3f", "false positives": ".2%"}.get(measure, "g")
