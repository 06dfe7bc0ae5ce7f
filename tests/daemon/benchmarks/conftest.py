import pytest

from tests.support.benchmarks import stand_in_model
from tests.support.boards import local_board


@pytest.fixture(scope="session")
def model(haul, tmp_path_factory):
    return stand_in_model(haul, tmp_path_factory.mktemp("model"))


@pytest.fixture
def other_board(haul, tmp_path):
    with local_board(haul, tmp_path / "other") as added:
        yield added
