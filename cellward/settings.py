"""The base of every setting and stored record: frozen, finite, and without unknown keys."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo
from pydantic_core import SchemaValidator, core_schema

from cellward.errors import CellwardError
from cellward.files import read_whole, whole_file

LARGEST_JSON = 1 << 20
"""Bytes of JSON from another party. Parsed, it can take some hundred times that."""
_SHORT = SchemaValidator(core_schema.bytes_schema(max_length=LARGEST_JSON))


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or ".", path.expanduser()).resolve()


Located = Annotated[Path, AfterValidator(_beside_file)]
"""A path in a settings file, which is relative to that file."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, **fields: object) -> Self:
        """Build from a user's values; a bad one raises `CellwardError`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise CellwardError(first_problem(error)) from None

    def changed(self, **fields: object) -> Self:
        """A copy with some fields replaced, validated again."""
        return self.checked(**(dict(self) | fields))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a JSON file; a damaged one raises `CellwardError`."""
        try:
            return cls.model_validate_json(read_whole(path))
        except ValidationError as error:
            raise CellwardError(f"{path} cannot be used: {first_problem(error)}") from None

    @classmethod
    def received(cls, text: bytes) -> Self:
        """Read another party's JSON. Raises `ValidationError`, as for any field, if it is long."""
        return cls.model_validate_json(_SHORT.validate_python(text))

    def save(self, path: Path, *, private: bool = False) -> None:
        """Write a JSON file, which only its owner can read if it is `private`."""
        with whole_file(path, private=private) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def first_problem(error: ValidationError) -> str:
    """One line on the first failed field. It leaves the value out, which may be private."""
    problem = error.errors(include_url=False, include_context=False, include_input=False)[0]
    message = problem["msg"].removeprefix("Value error, ")
    field = ".".join(map(str, problem["loc"]))
    return f"{field}: {message}" if field else message
