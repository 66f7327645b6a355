"""JSON messages, read as the lines of a file."""

from pathlib import Path
from tempfile import TemporaryDirectory

from cellward.telemetry.reading import read_telemetry


def read_messages(messages, columns):
    with TemporaryDirectory() as folder:
        path = Path(folder, "messages.jsonl")
        path.write_bytes(b"\n".join(m.encode() if isinstance(m, str) else m for m in messages))
        return read_telemetry([path], columns)
