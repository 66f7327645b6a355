import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellward.detector.histograms import histograms


@given(st.lists(st.tuples(st.floats(0, 9, width=32), st.booleans(), st.integers(0, 3)), min_size=1))
def test_one_owner_moves_the_histograms_by_at_most_one(windows):
    scores, attack, owner = map(np.array, zip(*windows, strict=True))
    others = owner != owner[0]
    whole = histograms(scores, attack, owner, (2.0, 5.0))
    fewer = histograms(scores[others], attack[others], owner[others], (2.0, 5.0))
    assert 0 < np.linalg.norm(whole - fewer) <= 1 + 1e-9
