from itertools import pairwise

import numpy as np
import pytest

from cellward.arrays import signed_exp
from cellward.errors import CellwardError
from cellward.threats.card import Card
from cellward.threats.classifier import Classifier, Layer
from cellward.threats.encrypted import messages
from cellward.threats.encrypted.inference import answer, decrypt, encrypt
from cellward.threats.encrypted.keys import PublicKeys, SecretKey
from cellward.threats.encrypted.scheme import Scheme


def make_keys(depth):
    key, public = SecretKey.generate(depth)
    return key, PublicKeys.unpack(public)


@pytest.fixture(scope="module")
def keys():
    return make_keys(3)


def random_classifier(hidden, labels=("a", "b", "c"), size=0.7):
    chance, widths = np.random.default_rng(1), [2, *hidden, len(labels)]
    card = Card(
        features=("x", "y"), low=(-1, -1), high=(1, 1), labels=labels, hidden_layers=len(hidden)
    )
    layers = [
        Layer(chance.normal(0, size, (after, before)), chance.normal(0, 0.3, after))
        for before, after in pairwise(widths)
    ]
    return Classifier(card, tuple(layers))


def assert_agrees(classifier, keys, values):
    key, public = keys
    hidden = decrypt(key, answer(classifier, public, encrypt(key, classifier.card, values)))
    plain = classifier.classify(values)
    assert np.mean(np.array(hidden.labels) == plain.labels) >= 0.999
    assert hidden.confidence == pytest.approx(plain.confidence, abs=0.0011)


@pytest.mark.parametrize("hidden", [[], [3], [2, 2], [2, 2, 2, 2]])
def test_encrypted_answers_equal_plain_ones_at_every_depth(hidden):
    classifier = random_classifier(hidden, size=0.5)
    values = signed_exp(np.random.default_rng(0).uniform(-1, 1, (5000, 2)))
    assert_agrees(classifier, make_keys(classifier.card.depth), values)


def test_flow_records_with_infinities_agree(classifier, table, keys):
    assert_agrees(classifier, keys, table.values)


def test_weights_of_zero_and_keys_with_depth_to_spare_work(keys):
    classifier = random_classifier([])
    classifier.layers[0].weights[0] = 0
    assert_agrees(classifier, keys, np.array([[0.5, -1.0]]))


def test_parameters_below_128_bit_security_do_not_exist():
    with pytest.raises(CellwardError, match="128-bit"):
        Scheme(12)


def test_an_input_outside_the_range_is_refused_before_it_is_encrypted(keys):
    with pytest.raises(CellwardError, match="Row 1: y lies outside"):
        encrypt(keys[0], random_classifier([3]).card, [[0, 2]])


@pytest.mark.parametrize("rows", [np.ones((4096, 2)), np.linspace([-1, -1], [1, 1], 3000)])
def test_large_outputs_are_right_and_an_overflow_is_refused(keys, rows):
    classifier = random_classifier([1])
    hidden, last = classifier.layers
    hidden.biases[:], last.weights[:] = 1e9**0.5, [[0.5], [1], [-1]]
    assert_agrees(classifier, keys, rows)
    hidden.biases[:] = 3e9**0.5
    with pytest.raises(CellwardError, match="spoils its whole batch"):
        assert_agrees(classifier, keys, rows)


def test_a_wrong_key_is_refused_on_both_sides(classifier, table, keys):
    (key, public), (other_key, other_public) = keys, make_keys(3)
    request = encrypt(key, classifier.card, table.values)
    with pytest.raises(CellwardError, match="Wrong key"):
        answer(classifier, other_public, request)
    reply = answer(classifier, public, request)
    with pytest.raises(CellwardError, match="Wrong key"):
        decrypt(other_key, reply)
    with pytest.raises(CellwardError, match="decrypts to noise"):
        decrypt(SecretKey(key.scheme, key.name, False, other_key.key), reply)


def test_keys_and_requests_for_another_classifier_are_refused(classifier, table, keys):
    with pytest.raises(CellwardError, match="shallower"):
        encrypt(keys[0], random_classifier([2, 2]).card, [[0, 0]])
    with pytest.raises(CellwardError, match="another classifier"):
        answer(random_classifier([3]), keys[1], encrypt(keys[0], classifier.card, table.values))


def test_the_secret_key_is_private_and_no_provider_accepts_it(tmp_path):
    key, public = SecretKey.generate(1)
    key.save(folder := tmp_path / "keys", public)
    assert (folder / "secret.key").stat().st_mode & 0o077 == 0
    assert PublicKeys.load(folder / "public.keys").name == SecretKey.load(folder).name
    for path in folder, folder / "secret.key":
        with pytest.raises(CellwardError, match="holds the secret key"):
            PublicKeys.load(path)
    with pytest.raises(CellwardError, match="already exists"):
        key.save(folder, public)


def test_damaged_and_misplaced_messages_are_refused(classifier, table, keys):
    key, public = keys
    request = encrypt(key, classifier.card, table.values)
    middle = len(request) // 2
    for message, problem in (
        (b"", "damaged"),
        (request[:middle], "damaged"),
        (request[:middle] + b"\xff" * 4096 + request[middle + 4096 :], "damaged"),
        (request.replace(b'"rows":600', b'"rows":9e3'), "does not hold"),
        (answer(classifier, public, request), "given the answer"),
    ):
        with pytest.raises(CellwardError, match=problem):
            decrypt(key, answer(classifier, public, message))


def test_an_oversized_request_is_refused_on_both_sides(classifier, keys, tmp_path):
    with pytest.raises(CellwardError, match="over the limit of 256 MiB"):
        encrypt(keys[0], classifier.card, np.tile([1e4, 1e3, 20, 0], (1_400_000, 1)))
    with (tmp_path / "request").open("wb") as file:
        file.truncate(messages.LARGEST_MESSAGE + 1)
    with pytest.raises(CellwardError, match="over the limit of 256 MiB"):
        messages.read_message(tmp_path / "request")
