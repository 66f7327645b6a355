"""Feeds oversized inputs to the product under a cap on memory, and prints what each came to.

Run by test_limits.py. Files are sparse or compressed, so they cost the disk nothing.
"""

import gzip
import json
import resource
import struct
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy
import zstandard
from pydantic import ValidationError

from cellward.alerts.followed import Followed
from cellward.detector.architecture import Architecture
from cellward.detector.model import Model
from cellward.detector.offer import Offer
from cellward.detector.order import Order
from cellward.errors import CellwardError
from cellward.federation.binding import Binding
from cellward.federation.dialling import MAX_BODY_BYTES
from cellward.federation.keys import tls_key
from cellward.federation.kit import read_toml
from cellward.federation.roster import Roster
from cellward.privacy.secret import read_secret
from cellward.settings import first_problem
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_frame, read_telemetry
from cellward.telemetry.streams.decoding import decode
from cellward.threats.card import Card
from cellward.threats.classifier import CARD, WEIGHTS, Classifier
from cellward.threats.encrypted.keys import PublicKeys, SecretKey

ROOM = 400 << 20
"""Bytes of data beyond what the imports took."""
HUGE = 4 << 30

FOLDER = Path(sys.argv[1])
COLUMNS = Columns(time="time", entity="imsi", features=("up",), max_gap=15)
MAPPING = read_frame(pl.DataFrame({"time": [1700000000], "imsi": "1", "up": 1}), COLUMNS).mapping
HEAD = b"time,imsi,up\n" + b"1700000000,1,1\n" * 100
SHAPE = Architecture.default(1)


def file(name, content=b"", size=None):
    with (FOLDER / name).open("wb") as opened:
        opened.write(content)
        opened.truncate(size)
    return FOLDER / name


def huge_tensors(name):
    part = {"dtype": "U8", "shape": [HUGE], "data_offsets": [0, HUGE]}
    header = json.dumps({"x": part}).encode()
    file(name, len(header).to_bytes(8, "little") + header, 8 + len(header) + HUGE)


def model(**architecture):
    Model(("up",), SHAPE, SHAPE.initial_weights(0)).save(FOLDER)
    card = {"features": ["up"], "architecture": SHAPE.model_dump() | architecture}
    file("model.json", json.dumps(card).encode())
    huge_tensors("model.safetensors")
    Model.load(FOLDER)


def classifier():
    Card(features=("x",), low=(0,), high=(1,), labels=("a", "b"), hidden_layers=0).save(
        FOLDER / CARD
    )
    huge_tensors(WEIGHTS)
    Classifier.load(FOLDER)


def telemetry(name, content):
    read_telemetry([file(name, content)], COLUMNS)


def streamed(message):
    raise CellwardError(decode([message], MAPPING, Counter()).refused[0])


def many_numbers(field):
    """As long as a link lets through. Each number would become an error of its own."""
    return b'{"%s": [%s0]}' % (field, b"0," * (MAX_BODY_BYTES // 2))


def long_header():
    header = np.frombuffer(many_numbers(b"kind"), np.uint8)
    PublicKeys.unpack(safetensors.numpy.save({"header": header}))


def parquet(name, count, imsi="1", **options):
    """Rows that are all alike, and a function that reads them."""
    imsi = pl.repeat(imsi, count, dtype=pl.Categorical)
    pl.select(imsi=imsi, time=True, up=True).write_parquet(
        FOLDER / name, row_group_size=count, statistics=False, **options
    )
    return lambda: read_telemetry([FOLDER / name], COLUMNS)


def lying_page():
    """The first page's header announces 2 GB, and the footer does not."""
    read = parquet("lie.parquet", 1, "1" * 40, compression="uncompressed")
    whole = (FOLDER / "lie.parquet").read_bytes()
    # From byte 7 stand the unpacked and the packed size. The page pays for the longer number.
    lie = whole[:7] + b"\xfe\xff\xff\xff\x0f\x15" + bytes([whole[9] - 8]) + whole[10:]
    file("lie.parquet", lie.replace(b"1" * 40, b"1" * 36, 1))
    read()


def seal_object(head, body):
    return head[:8] + struct.pack("<Q", 16 + len(body)) + body


def ciphertext_bomb(*, within):
    """4 GiB of zeros in some kilobytes: as the ciphertext, or as the coefficients within it."""
    key, _ = SecretKey.generate(1)
    (real,) = key.encrypt(np.ones((1, 1)))
    bomb = seal_object(real, zstandard.compress(bytes(2**22)) * 1024)
    if within:
        fields = zstandard.decompress(real[16:])[:73]
        padding = np.random.default_rng(0).bytes(2 * len(bomb))
        bomb = seal_object(real, zstandard.compress(fields + bomb + padding))
    key.scheme.ciphertext(bomb, 1)


CASES = {
    "a huge roster": lambda: Roster.load(file("roster.json", size=HUGE)),
    "an endless roster": lambda: Roster.load(Path("/dev/zero")),
    "a deep roster": lambda: Roster.load(file("roster.json", b"[" * 1_000_000)),
    "huge settings": lambda: read_toml(file("edge.toml", size=HUGE)),
    "deep settings": lambda: read_toml(file("edge.toml", b"a = " + b"[" * 100_000)),
    "a huge key": lambda: tls_key(file("tls.key", size=HUGE)),
    "a huge secret": lambda: read_secret(file("token", size=HUGE)),
    "a huge watch-list": lambda: Followed(file("list.txt", size=HUGE), str.split),
    "huge weights": model,
    "a huge architecture": lambda: model(
        loss="l1", hardened=False, encoder=[1024] * 8, decoder=[1024] * 8
    ),
    "a huge classifier": classifier,
    "a long order": lambda: Order.received(many_numbers(b"features")),
    "a deep order": lambda: Order.received(b"[" * 1_000_000),
    "a long offer": lambda: Offer.received(many_numbers(b"features")),
    "a huge sum": lambda: Binding.checked(federation="f", round=0, digest="", size=HUGE),
    "huge public keys": lambda: PublicKeys.load(file("public.keys", size=HUGE)),
    "a long encrypted header": long_header,
    "a ciphertext bomb": lambda: ciphertext_bomb(within=False),
    "a bomb within a ciphertext": lambda: ciphertext_bomb(within=True),
    # These two files are written now, before the cap is set.
    "endless Parquet rows": parquet("rows.parquet", 25_000_000),
    "a repeated Parquet text": parquet("text.parquet", 50_000, "7" * 20_000),
    "a Parquet page that lies": lying_page,
    "a gzip bomb": lambda: telemetry(
        "rows.csv.gz", gzip.compress(HEAD) + gzip.compress(b"7" * 2**20) * 4096
    ),
    "a wide table": lambda: telemetry(
        "rows.csv", b"".join(b"c%d," % n for n in range(5000)) + HEAD
    ),
    "deep JSON lines": lambda: telemetry("rows.jsonl", b'{"a":' * 50 + b"1" + b"}" * 50),
    "a long stream message": lambda: streamed(many_numbers(b"up")),
    "a deep stream message": lambda: streamed(b"[" * 1_000_000),
    "a stream message that multiplies": lambda: streamed(
        json.dumps(dict.fromkeys(map(str, range(1000)), 0) | {"ue_list": [{}] * 10**5}).encode()
    ),
    "the cap itself": lambda: bytes(2 * ROOM),
}


def outcome(case):
    try:
        case()
    except CellwardError as error:
        return f"refused: {error}"
    except ValidationError as error:
        return f"refused: {first_problem(error)}"
    except MemoryError:
        return "out of memory"
    return "accepted"


status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
cap = 1024 * int(status["VmData"].split()[0]) + ROOM
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for name, case in CASES.items():
    print(json.dumps([name, outcome(case)]), flush=True)
