"""Progress, notes and tables in a terminal. Results go to stdout and all else to stderr."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars
from rich.table import Table
from rich.text import Text

from cellward.studies.progress import Progress


def _console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


class _Shown(Progress):
    def __init__(self, bars: Bars) -> None:
        self._bars = bars
        self._name = ""

    def stage(self, name: str, done: int = 0, total: int | None = None) -> None:
        if name != self._name:
            for task in self._bars.task_ids:
                self._bars.remove_task(task)
            self._name, self._task = name, self._bars.add_task(name, total=total)
        self._bars.update(self._task, completed=done, total=total)

    def note(self, text: str) -> None:
        self._bars.console.print(f"note: {text}", style="dim", soft_wrap=True)


@contextmanager
def progress() -> Iterator[Progress]:
    console = _console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Bars(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        yield _Shown(bars)


def show_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        _console().print(Text.assemble(f"{name:<{width}}  ", (value, "bold")), soft_wrap=True)


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    table = Table(*rows[0], box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row.values()))
    console = _console()
    # A narrow terminal would cut figures short; a long line only wraps.
    console.width = 1000
    console.print(table)
