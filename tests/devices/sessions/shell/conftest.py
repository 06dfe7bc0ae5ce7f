import pytest

from tests.support.boards import dropbear_board


@pytest.fixture
def busybox(haul, tmp_path):
    with dropbear_board(haul, tmp_path / "busybox") as added:
        yield added
