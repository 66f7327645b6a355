"""Hypothesis strategies that damage a sound input, since random bytes fail at the first check."""

import json
import os
from contextlib import suppress

from hypothesis import strategies as st

from cellward.errors import CellwardError

EXAMPLES = int(os.environ.get("CELLWARD_FUZZ", 40))
"""For each decoder. Set more for a longer search."""

_EXTREMES = (0, -1, 1, 2, 2**31, 2**53, 2**64, 10**400, 1e308, 1e154, 1e-154, 5e-324, float("nan"))
_SCALARS = st.sampled_from([*_EXTREMES, None, True, "", "\0", "\ud800", "x" * 300]) | st.text(
    max_size=5
)
_VALUES = st.recursive(
    _SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@st.composite
def _spliced(draw, sound, head):
    start = draw(st.integers(0, min(len(sound), head)) | st.integers(0, len(sound)))
    piece = draw(st.binary(max_size=8))
    removed = draw(st.sampled_from([len(piece), len(piece), 0, 1, len(sound)]))
    return sound[:start] + piece + sound[start + removed :]


def damaged_bytes(sound, head=400):
    """With some bytes changed, added, removed or cut off, most often among the first `head`."""
    return _spliced(sound, head).filter(lambda data: data != sound)


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def _edited(draw, sound, values):
    document = json.loads(sound)
    places = list(_places(document))
    holder, key = places[draw(st.sampled_from(range(len(places))))]
    holder[key] = draw(
        st.sampled_from(_EXTREMES) | values if isinstance(holder[key], int | float) else values
    )
    return json.dumps(document).encode()


def damaged_json(sound, also=()):
    """Mostly still JSON, with one value replaced, perhaps by one of `also`."""
    edited = _edited(sound, st.sampled_from(also) | _VALUES if also else _VALUES)
    return st.one_of(edited, edited.map(bytes), edited.map(bytes), damaged_bytes(sound))


def damaged_tensors(sound):
    """A safetensors file whose header or bytes are damaged."""
    length = int.from_bytes(sound[:8], "little")
    types = ("BF16", "F8_E4M3", "C64", "I32", "U32", "I8", "BOOL", "F64")
    headers = damaged_json(sound[8 : 8 + length], types)
    whole = headers.map(lambda head: len(head).to_bytes(8, "little") + head + sound[8 + length :])
    return whole | damaged_bytes(sound)


def unless_refused(decode, *arguments):
    """None for a `CellwardError`. Any other exception fails the test."""
    with suppress(CellwardError):
        return decode(*arguments)
    return None
