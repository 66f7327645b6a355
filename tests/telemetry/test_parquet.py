import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.errors import CellwardError
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_telemetry

TABLE = pl.DataFrame({"time": np.arange(3000), "imsi": "007", "x": np.arange(3000) % 7})


@pytest.mark.parametrize("use_pyarrow", [False, True])
@pytest.mark.parametrize("compression", ["zstd", "snappy", "uncompressed"])
def test_files_of_many_groups_and_pages_are_read_whole(read, compression, use_pyarrow):
    TABLE.with_columns(nested=pl.concat_list("x"), empty=None).write_parquet(
        file := io.BytesIO(),
        compression=compression,
        use_pyarrow=use_pyarrow,
        row_group_size=1000,
        data_page_size=500,
    )
    assert read(file.getvalue(), name="t.parquet").values.ravel().tolist() == TABLE["x"].to_list()


@given(kept=st.integers(0, 400))
def test_a_file_that_lost_its_start_or_its_end_is_refused(tmp_path_factory, kept):
    TABLE.write_parquet(path := tmp_path_factory.mktemp("cut") / "t.parquet")
    whole = path.read_bytes()
    for damaged in whole[:kept], whole[-kept - 1 :]:
        path.write_bytes(damaged)
        with pytest.raises(CellwardError, match="damaged or not Parquet"):
            read_telemetry([path], Columns())
