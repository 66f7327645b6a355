"""A self-contained HTML page of tables and Plotly figures, in which all text stays text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from cellward.files import whole_file


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    rows: Sequence[Mapping[str, object]] = ()
    figures: Sequence[Figure] = ()


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    templates = Environment(loader=PackageLoader("cellward.studies"), autoescape=True)
    page = templates.get_template("page.html")
    with whole_file(path, private=True) as draft:
        text = page.render(title=title, sections=sections, plotly=get_plotlyjs())
        draft.write_text(text, encoding="utf-8")
