"""What must hold after the faults. Each check raises, or gives a line on what it counted."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

import cellward
from cellward.aggregator.store import ModelStore
from cellward.alerts.incidents import Incident
from cellward.alerts.records import MAX_PAGE, Filter
from cellward.alerts.store import STORE, IncidentStore
from cellward.edge.recovery import LEDGER
from cellward.privacy.ledger import Ledger
from cellward.studies.scoring import Scores
from cellward.telemetry.mapping import Columns
from cellward.telemetry.streams.history import read_streams
from servers.faults.stack import BUDGET, TRUSTEES, Stack
from servers.faults.waves import paid_steps
from servers.live import EDGES
from servers.replica import eventually

_SETTLING_SECONDS = 90


def checks(stack: Stack) -> Iterator[tuple[str, Callable[[], str]]]:
    """In this order, since the training's end changes the model."""
    for edge in EDGES:
        expected = cellward.score(stack.run, stack.traffic(edge))
        yield f"scores of {edge}", partial(_scores, stack, edge, expected)
        yield f"incidents of {edge}", partial(_incidents, stack, edge, expected)
    yield "training", partial(_training, stack)
    for edge in EDGES:
        yield f"budget of {edge}", partial(_budget, stack, edge)


def _scores(stack: Stack, edge: str, expected: Scores) -> str:
    def same() -> bool:
        found = read_streams([f"{stack.database}/scores_{edge}"], Columns(features=("score",)))
        return np.array_equal(found.time, expected.telemetry.time[expected.ends]) and (
            np.array_equal(found.values[:, 0], expected.values)
        )

    eventually(same, f"{edge}'s scores to be those of `score`", _SETTLING_SECONDS)
    return f"{len(expected.ends):,} windows of {len(expected.telemetry.time):,} rows scored"


def _incidents(stack: Stack, edge: str, expected: Scores) -> str:
    store = IncidentStore(stack.federation.state(edge) / STORE)
    wanted = {one.model_dump_json() for one in expected.incidents}

    def wrong() -> set[str]:
        stored = store.incidents(Filter(limit=MAX_PAGE)).incidents
        return wanted ^ {one.model_dump_json(include=set(Incident.model_fields)) for one in stored}

    with suppress(TimeoutError):
        eventually(lambda: not wrong(), "the incidents", _SETTLING_SECONDS)
    assert wanted, "The traffic holds no incident."
    assert not wrong(), f"{edge} and `score` differ in {sorted(wrong())[:2]}."
    eventually(lambda: not any(sink.waiting for sink in store.status().sinks), "the webhook")

    bodies = [one for one in stack.events if (one["site"], one["kind"]) == (edge, "incident")]
    events = {body["id"]: body for body in bodies}.values()
    told = Counter((event["incident"]["id"], event["change"]) for event in events)
    heard = {event["incident"]["id"]: event["incident"]["ongoing"] for event in events}
    ongoing = {one.id: store.incident(one.id).ongoing for one in expected.incidents}
    assert heard == ongoing, f"The webhook's last word differs from {edge}'s store."
    for id in ongoing:
        assert told[id, "opened"] == 1 >= told[id, "closed"], f"The webhook heard {id} twice."
    return f"{len(wanted)} incidents, {len(events)} events, {len(bodies) - len(events)} sent again"


def _training(stack: Stack) -> str:
    stack.links["aggregator"].lag = 0
    store = ModelStore(stack.federation.state("aggregator"))
    (version,) = eventually(store.versions, "the training to end", 4 * stack.rounds)
    for edge in EDGES:
        eventually(lambda: stack.happened(edge, "model kept"), f"{edge} to keep the model")  # noqa: B023
    summed = stack.happened("aggregator", "summed")
    assert len({entry["round"] for entry in summed}) == len(summed), "A round was summed twice."
    # A kill between a round's sum and its checkpoint costs that round, and nothing else may.
    starts = len(stack.happened("aggregator", "training"))
    assert len(summed) - (1 + version.rounds) < starts, "It started over."
    return (
        f"taken up again {starts - 1} times: {version.rounds} of {stack.rounds} rounds, "
        f"{len(stack.happened('aggregator', 'aborted'))} aborted; every edge kept the model"
    )


def _budget(stack: Stack, edge: str) -> str:
    released = {entry["round"] for entry in stack.happened(edge, "contributed")}
    for trustee in TRUSTEES:
        released |= {
            one["round"] for one in stack.happened(trustee, "released") if edge in one["edges"]
        }
    paid, ledger = paid_steps(stack, edge), Ledger(stack.federation.state(edge) / LEDGER)
    assert paid >= len(released), f"{edge} released {len(released)} rounds and paid for {paid}."
    assert ledger.spent() <= BUDGET["epsilon"], f"{edge} overdrew its budget."
    return f"{len(released)} rounds released, {paid} paid for, {ledger.describe('in the run')}"
