"""The base of every setting and stored record: frozen, finite, and without unknown keys."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from cellward.errors import CellwardError
from cellward.files import whole_file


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
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise CellwardError(f"{path} cannot be used: {first_problem(error)}") from None

    def save(self, path: Path) -> None:
        with whole_file(path) as draft:
            draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def first_problem(error: ValidationError) -> str:
    """One line on the first failed field. It leaves the value out, which may be private."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    field = ".".join(map(str, problem["loc"]))
    return f"{field}: {message}" if field else message
