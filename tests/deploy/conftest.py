import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def deploy():
    return ROOT / "deploy"


@pytest.fixture(scope="session")
def tool():
    """The path of a program. Without it the test is skipped."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not on the PATH")
