"""The templates. Jinja escapes all that they are given, so that text stays text."""

from datetime import UTC, datetime
from importlib.resources import files

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from cellward.alerts.incidents import moment

TEMPLATES = Environment(
    loader=PackageLoader("cellward.dashboards"),
    autoescape=True,
    trim_blocks=True,
    auto_reload=False,
)


def source(name: str) -> str:
    return (files("cellward.dashboards") / "templates" / name).read_text("utf-8")


STYLE = f"<style>{source('style.css')}</style>"
ICON, LOGO = source("icon.svg"), source("logo.svg")


def render(macro: str, *arguments: object, **named: object) -> Markup:
    """One of the macros of parts.html."""
    return Markup(getattr(TEMPLATES.get_template("parts.html").module, macro)(*arguments, **named))


def badge(text: str, tone: str = "") -> Markup:
    """The tones are good, warning, bad, info, and the severities and states."""
    return render("badge", text, tone or text)


def when(time: datetime | int) -> str:
    """All times are in UTC. An integer is microseconds since 1970."""
    return f"{moment(time) if isinstance(time, int) else time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def spoken(state: str) -> str:
    return state.replace("_", " ")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
