import json
import time

from cellward.federation.counter import RoundCounter, highest_round


def test_the_highest_round_that_is_taken_leaves_a_next_one(tmp_path):
    rounds = RoundCounter(tmp_path / "round.json")
    assert not rounds.claim(2**53 - 2)
    assert rounds.claim(highest_round())
    time.sleep(0.01)
    assert RoundCounter(tmp_path / "round.json").claim(rounds.last + 1)


def test_a_counter_of_format_1_that_was_used_up_goes_on_and_still_refuses_replays(tmp_path):
    (path := tmp_path / "round.json").write_text(json.dumps({"version": 1, "round": 2**53 - 1}))
    rounds = RoundCounter(path)
    assert not rounds.claim(1000)
    assert rounds.last < highest_round(0.5)
    assert rounds.claim(rounds.last + 1)
