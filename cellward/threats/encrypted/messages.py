"""What operator and provider exchange: a JSON header and SEAL's own bytes, in safetensors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from cellward.errors import CellwardError
from cellward.settings import Settings, first_problem

LARGEST_MESSAGE = 256 << 20
"""Bytes."""
SECRET = "secret key"
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Rows = Annotated[int, Field(ge=1, le=10_000_000)]


class Oversized(CellwardError):
    def __init__(self, what: object, limit: int) -> None:
        super().__init__(f"{what} is over the limit of {limit / 2**20:g} MiB: send fewer rows.")


class _Kind(Settings):
    model_config = ConfigDict(extra="ignore")

    kind: str = Field(pattern=r"^[a-z ]{1,30}$")


class Header(Settings):
    """A subclass for each kind of message."""

    KIND: ClassVar[str]
    format: Literal[1] = 1
    kind: str = ""

    def pack(self, parts: Sequence[bytes]) -> bytes:
        header = self.changed(kind=self.KIND).model_dump_json().encode()
        named = {"header": header} | {str(number): part for number, part in enumerate(parts)}
        return safetensors.numpy.save({key: np.frombuffer(named[key], np.uint8) for key in named})

    @classmethod
    def unpack(cls, message: bytes) -> tuple[Self, list[bytes]]:
        if len(message) > LARGEST_MESSAGE:
            raise Oversized("The message", LARGEST_MESSAGE)
        try:
            named = safetensors.numpy.load(message)
            header = named.pop("header").tobytes()
            parts = [named[str(number)].tobytes() for number in range(len(named))]
            kind = _Kind.received(header).kind
        except (SafetensorError, KeyError, ValidationError):
            raise CellwardError(
                f"Expected Cellward's {cls.KIND}, but this is damaged or something else."
            ) from None
        if kind == SECRET != cls.KIND:
            raise CellwardError(
                "This holds the secret key, which must stay with the operator: hand over "
                "public.keys alone, and make new keys if this one has left."
            )
        if kind != cls.KIND:
            raise CellwardError(f"Expected the {cls.KIND}, but was given the {kind}.")
        try:
            return cls.model_validate_json(header), parts
        except ValidationError as error:
            raise CellwardError(f"The {kind} cannot be used: {first_problem(error)}") from None


def read_message(path: Path) -> bytes:
    with path.open("rb") as file:
        message = file.read(LARGEST_MESSAGE + 1)
    if len(message) > LARGEST_MESSAGE:
        raise Oversized(path, LARGEST_MESSAGE)
    return message


def require_count(parts: Sequence[bytes], count: int) -> None:
    if len(parts) != count:
        raise CellwardError("The message does not hold what its header says: make it again.")
