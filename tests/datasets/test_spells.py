import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellward.datasets.scenario import POLL
from cellward.datasets.spells import Counter, Spells


@given(st.lists(st.tuples(st.integers(0, 10**9), st.booleans()), min_size=2), st.data())
def test_a_counter_agrees_with_a_plain_loop_wherever_the_chunks_part(polls, data):
    total, expected = 7, []
    for amount, reset in polls:
        total = amount + (0 if reset else total)
        expected.append(total)
    cut = data.draw(st.integers(1, len(polls) - 1))
    counter = Counter(np.array([7.0]))
    parts = [
        counter.advance(part[:, :1], part[:, 1:] == 1)
        for part in np.split(np.array(polls, float), [cut])
    ]
    assert np.vstack(parts).ravel().tolist() == expected


def test_numbers_change_only_where_a_spell_begins_also_across_chunks():
    spells = Spells(np.random.default_rng(0), subscribers=200, minutes=1)
    numbers, begins = zip(*(spells.advance(polls) for polls in (1, 40, 1, 200)), strict=True)
    numbers, begins = np.concatenate(numbers, axis=1), np.concatenate(begins)
    assert ((np.diff(numbers, axis=1) != 0) == begins[1:]).all()
    assert POLL / begins.mean() == pytest.approx(60, rel=0.05)
