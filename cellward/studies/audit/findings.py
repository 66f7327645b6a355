"""What an audit found: the content of `audit.json`. Shares and rates are fractions."""

from typing import Literal, NamedTuple

from cellward.settings import Settings

FILE, PAGE = "audit.json", "audit.html"

Row = dict[str, bool | int | float | str | None]
Verdict = Literal["holds", "unused", "fails", "open", "inconclusive"]
LEGEND = (
    "Holds: the defence meets its aim. Unused: it would, but this run lacks it. Fails: it misses "
    "its aim. Open: no defence is claimed. Inconclusive: the control did not fall, or data lacks."
)


class Table(Settings):
    title: str
    method: str
    rows: list[Row]

    def shown(self) -> list[dict[str, str]]:
        return [{name: _shown(value) for name, value in row.items()} for row in self.rows]


class Risk(Settings):
    asset: str
    adversary: str
    defence: str
    measured: str
    verdict: Verdict


class Part(NamedTuple):
    tables: dict[str, Table]
    risks: list[Risk]


class Audit(Settings):
    format: Literal[1] = 1
    model: str
    """The digest of the model that was audited."""
    notes: list[str]
    risks: list[Risk]
    privacy: dict[str, Table]
    evasion: dict[str, Table]
    poisoning: dict[str, Table]
    fairness: dict[str, Table]

    def risk_rows(self) -> list[dict[str, str]]:
        return [{name.capitalize(): value for name, value in risk} for risk in self.risks]

    def parts(self) -> dict[str, list[Table]]:
        names = "privacy", "evasion", "poisoning", "fairness"
        return {name.capitalize(): list(getattr(self, name).values()) for name in names}


def judged(control_fell: bool, product_fell: bool) -> Verdict:
    return "fails" if product_fell else "holds" if control_fell else "inconclusive"


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if 0 < abs(value) < 0.1 else f"{value:.3f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
