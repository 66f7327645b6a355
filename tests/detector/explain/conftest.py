import pytest

import cellward
from cellward.datasets.generator import write_network
from cellward.datasets.scenario import ATTACKS, Scenario


@pytest.fixture(scope="package")
def network(tmp_path_factory):
    """Scores of a synthetic network with attacks, whose KPIs are closely tied to one another."""
    folder, calm = tmp_path_factory.mktemp("network"), Scenario(subscribers=200, minutes=15)
    write_network(calm, folder / "calm.parquet")
    write_network(
        calm.changed(minutes=20, attacks=ATTACKS, attacker_share=0.1), folder / "attacks.parquet"
    )
    run = cellward.train(folder / "calm.parquet", folder / "run", private=False)
    return cellward.score(run, folder / "attacks.parquet")
