import json

import numpy as np
import pytest

from cellward.errors import CellwardError
from cellward.threats.card import Card
from cellward.threats.classifier import CARD, WEIGHTS, Classifier
from cellward.threats.fitting import fit_table
from cellward.threats.predictions import Predictions
from cellward.threats.table import Table, read_table


def test_flow_records_are_read_with_their_padding_and_infinities(table):
    assert table.features == ("Flow Duration", "Flow Bytes/s", "Fwd Header Length", "Bwd PSH Flags")
    assert table.labels == ("BENIGN", "DDoS")
    assert len(table.values) == 600
    assert [note.split()[:2] for note in table.notes()] == [["12", "missing"], ["12", "infinite"]]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a,label\n1,x\n2,y\nmany,x\n", "line 4, column 'a'"),
        ("a,label\n1,x\n2,\n", "line 3.*no label"),
        ("a,label\n1,x\n2,x\n", "1 different label"),
        ("a,label\n1,x\n2,X\n3,y\n", "one label in several ways"),
        ('a,b,label\n"1,234.5",1,x\n"2,345.6",1,y\n', "line 2, column 'a'"),
        ("a;label\n1.234;x\n2.345;y\n", "thousands separator"),
        ("a,b\n1,2\n", "no column 'label'"),
        ("a,label\n", "no rows"),
        ("a,label\nword,x\nother,y\n", "numeric --features"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_with_the_place(tmp_path, text, problem):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(CellwardError, match=problem):
        read_table(tmp_path / "t.csv", label="label")


def test_a_spreadsheet_with_decimal_commas_loses_no_column(tmp_path):
    (tmp_path / "t.csv").write_text("a;b;label\n0,5;−2;x\n;;\n1,250;3;y\n", encoding="utf-8")
    assert read_table(tmp_path / "t.csv", label="label").values.tolist() == [[0.5, -2], [1.25, 3]]


def test_infinity_is_the_end_of_the_range_and_a_finite_value_beyond_it_is_refused(classifier):
    card = classifier.card
    assert card.inputs([[1e4, np.inf, 20, -np.inf]])[0, [1, 3]].tolist() == [1, -1]
    beyond = [[1e4, 1e3, 20, 0], [1e15, 1e3, 20, 0]]
    with pytest.raises(CellwardError, match="Row 2: Flow Duration lies outside"):
        card.inputs(beyond)
    assert card.inputs(beyond, clip=True)[1, 0] == 1


def test_a_card_does_not_publish_the_extremes_of_its_rows():
    cards = [Card.covering(("a",), np.array([[5.0], [top]]), ("x", "y"), 0) for top in (900, 950)]
    assert cards[0] == cards[1]


def test_a_label_cannot_become_a_formula():
    Card.covering(("a",), np.ones((1, 1)), ("-1", "+1"), 0)
    with pytest.raises(CellwardError, match="formula"):
        Card.covering(("a",), np.ones((1, 1)), ("x", "=1+1"), 0)


def test_hidden_layers_learn_what_one_layer_cannot():
    values = np.random.default_rng(0).normal(size=(2000, 2))
    table = Table(("a", "b"), values, ("0", "1"), (values.prod(axis=1) > 0).astype(np.int64))

    def accuracy(hidden):
        labels = fit_table(table, hidden, steps=200).classify(values).labels
        return np.mean(np.array(labels, int) == table.label)

    assert accuracy([]) < 0.7 < 0.95 < accuracy([6, 6])


def test_outputs_with_one_label_add_their_probabilities():
    predictions = Predictions.of(("a", "b", "b"), np.log([[0.4, 0.3, 0.3]]))
    assert (predictions.labels, predictions.confidence.tolist()) == (["b"], [0.6])


def test_a_stored_classifier_is_the_same_or_is_refused(classifier, table, tmp_path):
    classifier.save(tmp_path)
    loaded = Classifier.load(tmp_path)
    assert loaded.classify(table.values).labels == classifier.classify(table.values).labels

    card = json.loads((tmp_path / CARD).read_text())
    for change, problem in ({"format": 2}, "format"), ({"hidden_layers": 0}, "do not fit"):
        (tmp_path / CARD).write_text(json.dumps(card | change))
        with pytest.raises(CellwardError, match=problem):
            Classifier.load(tmp_path)
    (tmp_path / WEIGHTS).write_bytes(b"nothing")
    with pytest.raises(CellwardError, match="damaged"):
        Classifier.load(tmp_path)
