"""A whole table to a file, in the format that its name asks for."""

from pathlib import Path

import polars as pl

from cellward.errors import CellwardError
from cellward.files import whole_file

_ENDINGS = (".csv", ".csv.gz", ".parquet", ".jsonl")


def require_format(path: Path) -> None:
    if not path.name.endswith(_ENDINGS):
        raise CellwardError(f"The name of --out must end in one of {', '.join(_ENDINGS)}.")


def write_table(table: pl.DataFrame, path: Path, separator: str) -> None:
    if ".csv" in path.suffixes:  # Polars has no default spelling for a duration.
        table = table.with_columns(pl.selectors.duration().dt.to_string("iso"))
    with whole_file(path, private=True) as draft:
        if path.suffix == ".parquet":
            table.write_parquet(draft)
        elif path.suffix == ".jsonl":
            table.write_ndjson(draft)
        elif path.suffix == ".gz":
            table.write_csv(draft, separator=separator, compression="gzip")
        else:
            table.write_csv(draft, separator=separator)
