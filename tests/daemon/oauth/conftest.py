from contextlib import closing

import pytest

from tests.support.access import ANY_PORT, Door
from tests.support.haul import Haul
from tests.support.members import Member


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A daemon with the organizations default and vision."""
    with closing(Haul(tmp_path_factory.mktemp("team"), **ANY_PORT)) as haul:
        haul.run("orgs", "create", "vision")
        yield haul


@pytest.fixture(scope="module")
def door(team):
    return Door(team)


@pytest.fixture
def member(team):
    """An admin of default, and a worker in vision."""
    member = Member(team, "admin")
    member.join("vision", "worker")
    return member
