import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from cellward.errors import CellwardError
from cellward.privacy.pseudonyms import Pseudonyms
from cellward.privacy.secret import own_secret

KEY = "k" * 32
MIDNIGHT = datetime(2024, 9, 6, tzinfo=UTC)


def test_a_pseudonym_is_the_documented_hmac():
    # printf 'cellward pseudonym 1::001010000000001' | openssl dgst -sha256 -hmac KEY
    assert Pseudonyms(KEY).of("001010000000001", MIDNIGHT) == "4bec18a0f73d5dc00d45ff60ed4b9f0d"


def test_a_pseudonym_depends_on_key_and_identifier_but_not_on_time():
    name = Pseudonyms(KEY).of("a", MIDNIGHT)
    assert name == Pseudonyms(KEY).of("a", MIDNIGHT + timedelta(days=999))
    assert name not in (Pseudonyms(KEY).of("b", MIDNIGHT), Pseudonyms("j" * 32).of("a", MIDNIGHT))


def test_rotation_changes_a_pseudonym_at_the_end_of_its_period():
    daily = Pseudonyms(KEY, timedelta(days=1))
    before, first, last = (daily.of("a", MIDNIGHT + timedelta(seconds=s)) for s in (-1, 0, 86_399))
    assert before != first == last


def test_a_short_key_is_refused_and_a_key_is_never_shown():
    with pytest.raises(CellwardError, match="32"):
        Pseudonyms("secret")
    assert KEY not in repr(Pseudonyms(KEY))


def test_racers_get_one_secret_that_only_its_owner_can_read(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(own_secret, [tmp_path / "key"] * 8))) == 1
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600


def test_a_damaged_secret_is_refused_not_replaced(tmp_path):
    (tmp_path / "key").write_text("short")
    with pytest.raises(CellwardError, match="32 or more"):
        own_secret(tmp_path / "key")
    assert (tmp_path / "key").read_text() == "short"
