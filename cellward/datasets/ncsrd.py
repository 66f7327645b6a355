"""Download NCSRD-DS-5GDDoS v3 (NCSR Demokritos and Space Hellas, CC BY 4.0)."""

import fcntl
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Literal

import httpx
import polars as pl

from cellward.errors import CellwardError
from cellward.files import whole_file
from cellward.settings import Settings

BASE_URL = "https://zenodo.org/records/13900057/files"
FILE = "amari_ue_data_merged_with_attack_number.csv"
CREDIT = (
    "NCSRD-DS-5GDDoS v3, NCSR Demokritos and Space Hellas, doi 10.5281/zenodo.13900057, CC BY 4.0"
)
FIRST_TEST_DAY = "2024-08-20"
"""Attacks 1 to 3 come before it, and attacks 4 and 5 after."""
LARGEST = 2**30
"""Bytes. The published file has 241.5 MB."""

Progress = Callable[[int, int | None], object]
"""Hears the bytes on disk and, if the server tells, the whole size."""


class _Origin(Settings):
    """Which file a partial download is the beginning of."""

    version: Literal[1] = 1
    url: str
    validator: str | None
    size: int | None


def fetch(
    folder: Path, *, base_url: str = BASE_URL, progress: Progress = lambda done, size: None
) -> Path:
    """Bring the labelled file into `folder`, unless it is there. A second call resumes."""
    target = folder / FILE
    if target.is_file():
        return target
    if not base_url.startswith(("https://", "http://")):
        raise CellwardError(f"{base_url!r} is no web address: begin it with https://.")
    if folder.exists() and not folder.is_dir():
        raise CellwardError(f"{folder} is a file: name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    url = f"{base_url.rstrip('/')}/{FILE}"
    partial, note = folder / f"{FILE}.part", folder / f"{FILE}.part.json"
    partial.touch(0o600)
    with partial.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CellwardError(f"Another download into {folder} is running: let it end.") from None
        if target.is_file():  # The other download ended just before the lock was taken.
            return target
        try:
            while not _transfer(url, file, note, progress):
                file.truncate(0)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CellwardError(
                f"The download of {url} stopped ({error}): run the command again to resume."
            ) from None
        file.flush()
        file.seek(0)
        if b"imeisv" not in file.readline(4096).split(b","):
            file.truncate(0)
            raise CellwardError(f"{url} gave something other than the data set: check the address.")
        os.fsync(file.fileno())
        partial.replace(target)
        note.unlink()
    return target


def split(path: Path) -> tuple[Path, Path]:
    """Part the file in time, into a training and a test file beside it. Existing ones are kept."""
    train, test = path.with_name("ncsrd_train.csv"), path.with_name("ncsrd_test.csv")
    # Everything stays text: as a number, an IMEISV can lose its last digit.
    rows = pl.scan_csv(path, infer_schema=False, glob=False)
    early = (pl.col("_time") < FIRST_TEST_DAY).fill_null(True)
    for part, chosen in ((train, early), (test, ~early)):
        if not part.exists():
            try:
                with whole_file(part, private=True) as draft:
                    rows.filter(chosen).sink_csv(draft)
            except pl.exceptions.PolarsError:
                raise CellwardError(f"{path} is damaged: delete it and fetch it again.") from None
    return train, test


def _transfer(url: str, file: BinaryIO, note: Path, progress: Progress) -> bool:
    """Complete `file`. False means that what it holds is of no use and has to go."""
    done = file.seek(0, os.SEEK_END)
    origin = _Origin.load(note) if done and note.exists() else None
    # Ranges count bytes of the encoded body, so it must be the file itself.
    headers = {"Accept-Encoding": "identity"}
    if origin and origin.url == url and (origin.validator or origin.size):
        headers["Range"] = f"bytes={done}-"
        if origin.validator:
            headers["If-Range"] = origin.validator
    elif done:
        return False
    with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as reply:
        if origin and reply.status_code in (206, 416):
            same = _validator(reply) in (origin.validator, None)
            extent = re.fullmatch(
                r"bytes (?:(\d{1,18})-\d+|\*)/(\d{1,18})", reply.headers.get("Content-Range", "")
            )
            if not (same and extent and origin.size in (int(extent[2]), None)):
                return False
            size: int | None = int(extent[2])
            if reply.status_code == 416:
                return done == size
            if extent[1] != str(done):
                return False
        elif reply.status_code == 200:
            if not {"content-length", "transfer-encoding"} & reply.headers.keys():
                raise CellwardError(f"{url} does not mark where the file ends: use another mirror.")
            done = file.truncate(0)
            encoded = reply.headers.get("Content-Encoding", "identity") != "identity"
            length = None if encoded else reply.headers.get("Content-Length")
            size = int(length) if length else None
            validator = None if encoded else _validator(reply)
            _Origin(url=url, validator=validator, size=size).save(note)
        else:
            raise CellwardError(
                f"{url} answered {reply.status_code}: check the address, or try again later."
            )
        for block in reply.iter_bytes():
            if max(done + len(block), size or 0) > LARGEST:
                raise CellwardError(f"{url} is over 1 GiB, unlike the data set: check the address.")
            done += file.write(block)
            progress(done, size)
    if size not in (done, None):
        raise CellwardError(f"{url} gave {done} of {size} bytes: run the command again to resume.")
    return True


def _validator(reply: httpx.Response) -> str | None:
    """What changes when the file does. If-Range does not accept a weak ETag."""
    tag: str = reply.headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else reply.headers.get("Last-Modified")
