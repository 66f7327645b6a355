"""A year of daily trainings on a synthetic network, under the default policy and a simulated clock.

The plans, the edges' guards and their ledgers are the product's. The secure sum is exact, so it is
left out, and so are the trustees' attestations.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast
from unittest.mock import Mock, patch

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from cellward.aggregator.app import server_app
from cellward.aggregator.planning import Schedule, plan_training
from cellward.aggregator.rounds import Rounds
from cellward.aggregator.settings import Training
from cellward.arrays import Floats
from cellward.datasets.generator import Scenario, network_chunks
from cellward.detector.model import Model
from cellward.detector.optimiser import Optimiser
from cellward.detector.order import Order, Work
from cellward.detector.terms import Enquiry
from cellward.edge.guard import Guard
from cellward.edge.membership import Attested, Membership
from cellward.edge.policy import Policy
from cellward.federation.binding import Summing
from cellward.federation.grid import LocalGrid
from cellward.federation.journal import Journal
from cellward.federation.messages import weights_to_bytes
from cellward.privacy.balance import Balance
from cellward.privacy.plan import Plan
from cellward.telemetry.mapping import Columns
from cellward.telemetry.profiles import NCSRD_FEATURES
from cellward.telemetry.reading import read_frame
from cellward.telemetry.table import Telemetry
from cellward.telemetry.windows import window_ends

_EDGES = 3
_RECORDINGS = 4
"""Days of fresh traffic, which the year takes in turn."""
_TRAINING = Training(features=NCSRD_FEATURES, every_hours=24)


@dataclass
class _Rounds:
    guards: list[Guard]
    sample: Plan | None = None
    number: int = 0
    counted: float = 0

    def mean(self, work: Work, weights: Floats | None = None) -> Floats:
        self.number += 1
        order = Order(
            federation="year",
            round=self.number,
            sample=self.sample,
            features=NCSRD_FEATURES,
            summing=Summing(cohort=_EDGES),
            work=work,
        )
        sent = b"" if weights is None else weights_to_bytes(weights)
        mean = np.mean([guard.release(order, sent, b"")[0] for guard in self.guards], axis=0)
        self.counted = float(mean[0]) if work.task == "count" else self.counted
        return np.asarray(mean)


@dataclass
class _Recordings:
    days: list[Telemetry]

    def read(self) -> Telemetry:
        return self.days[int(time.time() // 86_400) % len(self.days)]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks year", description=__doc__)
    parser.add_argument("--subscribers", type=int, default=20_000)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)
    usual = Scenario(subscribers=given.subscribers, minutes=10, seed=given.seed)
    floods = ("syn", "icmp", "udp", "dns", "gtpu")
    test = _rows(Scenario(seed=given.seed + 1, attacks=floods, attacker_share=0.1))
    assert test.attack is not None
    ends = window_ends(test, _TRAINING.job(_EDGES).architecture.window)
    attack = test.attack[ends]

    print("| Day | Sample | ε in 365 days | ROC-AUC | Found at 1% false positives |")
    print("|---|---|---|---|---|")
    for day, (model, rate, balance) in enumerate(_trainings(usual, given.days), 1):
        if day in (1, 2, 30, 90, 180, 270, given.days):
            scores = model.score(test.values, ends)
            found = np.mean(scores[attack] > np.quantile(scores[~attack], 0.99))
            area = roc_auc_score(attack, scores)
            print(f"| {day} | {rate:.1%} | {balance.year_epsilon:.2f} | {area:.3f} | {found:.1%} |")


def _trainings(usual: Scenario, days: int) -> Iterator[tuple[Model, float, Balance]]:
    """Each day's model, the share of the subscribers that it read, and an edge's balance."""
    starts = (usual.start + timedelta(days=day) for day in range(_RECORDINGS))
    recordings = [_rows(usual.changed(start=start)) for start in starts]
    membership = Mock(Membership, federation="year", edges=lambda: _EDGES, trustee_keys=tuple)
    membership.attested.return_value = Attested(_EDGES, [])
    with TemporaryDirectory() as scratch, patch("time.time") as clock, patch("time.sleep"):
        clock.return_value, rounds = usual.start.timestamp(), _Rounds([])
        for edge in range(_EDGES):
            (state := Path(scratch, str(edge))).mkdir()
            source = _Recordings([one.take(one.subscriber % _EDGES == edge) for one in recordings])
            rounds.guards.append(Guard(membership, Policy(), source, 24, state, Journal(state)))
        job, schedule = _TRAINING.job(_EDGES), None
        model = Model(job.features, job.architecture, job.architecture.initial_weights(0))
        for _ in range(days):
            enquiry = Enquiry(started=time.time(), edges=_EDGES)
            terms = {str(edge): one.terms(enquiry) for edge, one in enumerate(rounds.guards)}
            planned = plan_training(job, terms, _EDGES, schedule)
            if planned.obstacle:
                raise SystemExit(f"{planned.obstacle} {planned.outlook}")
            rounds.sample, steps = planned.job.sample, list[Optimiser]()
            on = cast(Rounds, rounds)
            app = server_app(planned.job, Mock(return_value=on), steps.append, start=model.weights)
            LocalGrid([]).serve(app)
            model = replace(model, weights=steps[-1].average)
            schedule = Schedule(24, planned.job.units(rounds.counted))
            yield model, planned.job.sample_rate, rounds.guards[0].balance()
            clock.return_value += 86_400


def _rows(scenario: Scenario) -> Telemetry:
    columns = "_time", "imeisv", "attack", *NCSRD_FEATURES
    table = pl.concat(chunk.select(columns) for chunk in network_chunks(scenario))
    return read_frame(table, Columns(features=NCSRD_FEATURES, label="attack", max_gap=15))
