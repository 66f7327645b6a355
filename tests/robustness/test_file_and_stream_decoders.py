"""A damaged model, stream message or encrypted request is understood or refused."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings

from cellward.detector.architecture import Architecture
from cellward.detector.model import Model
from cellward.telemetry.mapping import Columns
from cellward.telemetry.source import POSITION
from cellward.telemetry.streams.decoding import decode
from cellward.threats.card import Card
from cellward.threats.classifier import Classifier, Layer
from cellward.threats.encrypted.inference import answer, decrypt, encrypt
from cellward.threats.encrypted.keys import PublicKeys, SecretKey
from tests.robustness.damage import EXAMPLES, damaged_json, damaged_tensors, unless_refused
from tests.telemetry.messages import read_messages

SHAPE = Architecture.default(2, window=6)
MODEL = Model(("up", "down"), SHAPE, SHAPE.initial_weights(0))
CARD = Card(features=("x", "y"), low=(-1, -1), high=(1, 1), labels=("a", "b"), hidden_layers=0)
CLASSIFIER = Classifier(CARD, (Layer(np.ones((CARD.outputs, 2)), np.zeros(CARD.outputs)),))
ROW = {"time": 1_700_000_000, "imsi": "001", "up": 1.5, "down": 2}
SHAPES = {
    "flat": ROW,
    "by column": {name: [value, value] for name, value in ROW.items()},
    "ue_list": {"time": ROW["time"], "ue_list": [{"imsi": "2", "cells": [{"up": 1, "down": 2}]}]},
}


def damaged(path):
    return (damaged_json if path.suffix == ".json" else damaged_tensors)(path.read_bytes())


def is_sound(loaded):
    if isinstance(loaded, Classifier):
        return loaded.logits(np.zeros((1, len(loaded.card.features)))).shape[0] == 1
    fits = loaded.architecture.features == len(loaded.features)
    return fits and loaded.weights.size == loaded.architecture.size


@pytest.mark.parametrize("suffix", ["json", "safetensors"])
@pytest.mark.parametrize("sound", [MODEL, CLASSIFIER], ids=["detector", "classifier"])
def test_a_damaged_model_file_loads_whole_or_is_refused(sound, suffix, tmp_path):
    sound.save(tmp_path)
    (path,) = tmp_path.glob(f"*.{suffix}")

    @settings(max_examples=2 * EXAMPLES)
    @given(damaged(path))
    def loaded(content):
        path.write_bytes(content)
        found = unless_refused(type(sound).load, tmp_path)
        assert found is None or is_sound(found)

    loaded()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_damaged_stream_message_harms_no_other(shape):
    good = json.dumps(ROW).encode()
    columns = Columns(time="time", entity="imsi", features=("up", "down"), max_gap=15)
    mapping = read_messages([good], columns).mapping
    (wanted,) = decode([good], mapping, Counter()).rows.drop(POSITION).rows()

    @settings(max_examples=EXAMPLES)
    @given(damaged_json(json.dumps(SHAPES[shape]).encode()))
    def decoded(bad):
        for batch in ([bad, good], [good, bad]):
            rows, refused = decode(batch, mapping, Counter())
            own = batch.index(good)
            assert own not in refused
            assert rows.filter(rows[POSITION] == own).drop(POSITION).rows() == [wanted]

    decoded()


@pytest.mark.parametrize("part", ["public keys", "request", "answer"])
def test_a_damaged_encrypted_message_is_answered_or_refused(part):
    key, public = SecretKey.generate(CARD.depth)
    keys, request = PublicKeys.unpack(public), encrypt(key, CARD, np.zeros((1, 2)))
    sound, read = {
        "public keys": (public, PublicKeys.unpack),
        "request": (request, lambda message: answer(CLASSIFIER, keys, message)),
        "answer": (answer(CLASSIFIER, keys, request), lambda message: decrypt(key, message)),
    }[part]
    outcomes = Counter()

    @settings(max_examples=EXAMPLES)
    @given(damaged_tensors(sound).map(Opaque))
    def received(message):
        outcomes[unless_refused(read, message) is None] += 1

    received()
    assert outcomes[True]


class Opaque(bytes):
    """Hypothesis would print a megabyte."""

    def __repr__(self):
        return f"{self[:300]!r}..."
