import shutil

import numpy as np
import pytest

from cellward.datasets.generator import ATTACKS, Scenario, write_network
from cellward.studies.run import Run
from cellward.studies.training import train
from cellward.telemetry.mapping import Columns
from cellward.telemetry.reading import read_telemetry
from cellward.threats.fitting import fit_table
from cellward.threats.table import read_table


@pytest.fixture(scope="session")
def flows(tmp_path_factory):
    """Synthetic rows with the quirks of CICFlowMeter's files."""
    chance = np.random.default_rng(0)
    lines = ["Flow ID, Source IP, Timestamp, Flow Duration,Flow Bytes/s, Fwd Header Length, "]
    lines[0] += "Bwd PSH Flags, Fwd Header Length, Label"
    for row in range(600):
        attack = row % 3 == 0
        duration, header = chance.lognormal((6, 5) if attack else (10, 3), 0.8)
        rate = {7: "Infinity", 8: "NaN"}.get(row % 50, chance.lognormal(8, 2))
        fields = f"f{row},10.0.0.{row % 200},7/7/2017 3:30,{duration},{rate},{header},0,{header}"
        lines.append(f"{fields},{'DDoS' if attack else 'BENIGN'}")
    path = tmp_path_factory.mktemp("flows") / "flows.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="session")
def table(flows):
    return read_table(flows, label="label")


@pytest.fixture(scope="session")
def classifier(table):
    return fit_table(table, [5], steps=150)


@pytest.fixture(scope="session")
def networks(tmp_path_factory):
    """Two synthetic networks with all five floods: one to learn from, and one unseen."""
    paths = [tmp_path_factory.mktemp("network") / "rows.parquet" for _ in range(2)]
    scenario = Scenario(subscribers=600, minutes=11, attacks=ATTACKS[:5], attacker_share=0.3)
    for seed, path in enumerate(paths, 5):
        write_network(scenario.changed(seed=seed), path)
    return paths


@pytest.fixture(scope="session")
def labelled(networks):
    return read_telemetry([networks[0]], Columns())


@pytest.fixture(scope="session")
def unseen(networks):
    return read_telemetry([networks[1]], Columns())


@pytest.fixture(scope="session")
def detector(networks, tmp_path_factory):
    return train(networks[0], tmp_path_factory.mktemp("detector") / "run", private=False, rounds=12)


@pytest.fixture
def run(detector, tmp_path):
    return Run.open(shutil.copytree(detector.folder, tmp_path / "run"))
