"""A training on disk: its job, what it has ordered, and the mean of every finished round."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import safetensors.numpy
from safetensors import SafetensorError

from cellward.aggregator.job import Job
from cellward.aggregator.settings import Training
from cellward.arrays import Floats
from cellward.detector.order import Work
from cellward.errors import CellwardError
from cellward.files import whole_file
from cellward.privacy.balance import Limits
from cellward.privacy.ledger import Ledger
from cellward.settings import Settings


class _Start(Settings):
    format: Literal[1] = 1
    job: Job
    edges: tuple[str, ...]
    started: float | None = None
    model: int | None = None


class Checkpoints:
    """A training resumes by running again from its start, on the means that it already has."""

    def __init__(self, folder: Path, training: Training, edges: Sequence[str]) -> None:
        self.name, self._folder = folder.name, folder
        ledger = folder / "ledger.sqlite"
        if not (ledger.exists() and ledger.stat().st_size and Ledger(ledger).periods()):
            _Start(job=training.job(len(edges)), edges=tuple(edges)).save(folder / "job.json")
        self._open()
        self._next = 0

    def plan(self, job: Job, started: float, model: int | None) -> None:
        """Fix what the training does, before it has begun."""
        start = _Start(job=job, edges=self.edges, started=started, model=model)
        start.save(self._folder / "job.json")
        self._open()

    def _open(self) -> None:
        start = _Start.load(self._folder / "job.json")
        self.job = start.job
        self.edges = start.edges
        """The noise is sized for these, so an edge that is added later waits for the next one."""
        self.started = start.started
        """In seconds since 1970. None until it is planned, and in a training of format 1."""
        self.model = start.model
        """The version that it goes on from, if any."""
        # Format 1 counted the edges into each release.
        limits = Limits(edges=start.job.overlap if start.started else 1)
        self.ledger = Ledger(self._folder / "ledger.sqlite", start.job.budget, limits)
        """Pays for every order, since edges pay for an aborted round too."""

    def begun(self) -> bool:
        """Whether any order has gone out. Until then the edges may still change."""
        return bool(self.ledger.periods())

    def replay(self, work: Work) -> Floats | None:
        """(work.size,) the next round's mean, if that round was finished before."""
        if not self._path.exists():
            return None
        try:
            mean = safetensors.numpy.load_file(self._path)[_key(work)]
        except (SafetensorError, KeyError):
            raise CellwardError(
                f"{self._path} is damaged or from another version of Cellward: "
                "change training.label to train afresh."
            ) from None
        self._next += 1
        return mean

    def add(self, work: Work, mean: Floats) -> None:
        with whole_file(self._path) as draft:
            draft.write_bytes(safetensors.numpy.save({_key(work): mean}))
        self._next += 1

    @property
    def _path(self) -> Path:
        return self._folder / "means" / f"{self._next}.safetensors"


def _key(work: Work) -> str:
    return hashlib.sha256(work.model_dump_json().encode()).hexdigest()
