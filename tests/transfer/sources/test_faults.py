"""Random runs of faults, and a full disk."""

import random
import subprocess
from contextlib import closing

import pytest

from tests.support.fetches import failure, fetched
from tests.support.files import MIB, noise, sha256
from tests.support.haul import COMMAND, Haul
from tests.support.origin import Answer, serve
from tests.support.programs import wait_until
from tests.support.wrapped import on_small_disk


@pytest.mark.parametrize("seed", range(6))
def test_any_run_of_faults_ends_in_one_whole_version(seed, haul, origin):
    chance, size = random.Random(seed), 17 * MIB + seed
    versions, replaced_at = [noise(size), noise(size)], chance.randrange(12)
    faults = [(chance.choice(["cut", "cut", "busy", "whole", "none"]), chance.randrange(3 * MIB)) for _ in range(12)]

    def answer(request):
        version = int(request.number >= replaced_at)
        fault, place = faults[request.number] if 0 < request.number < len(faults) else ("none", 0)
        if fault == "whole":
            del request.headers["Range"]
        reply = Answer(503) if fault == "busy" else serve(request, versions[version], f'"{version}"')
        return reply.but(cut_after=MIB if not request.number else place if fault == "cut" else None)

    result = fetched(haul, origin(answer).url)
    assert result["sha256"] in map(sha256, versions) and result["size"] == size


def test_a_full_disk_is_explained(origin, tmp_path):
    server = origin(lambda request: Answer(200, noise(MIB) * int(request.query), framing=request.path[1:]))
    with closing(Haul(tmp_path)) as haul:
        haul.home.mkdir()
        command = [*on_small_disk(haul.home / "incoming", 4 * MIB), COMMAND, "daemon", "run", "--quiet"]
        with subprocess.Popen(command, env=haul.env) as daemon:
            try:
                wait_until((haul.home / "haul.sock").exists)
                for framing in ("chunked", "length"):
                    assert failure(haul, f"{server.url}/{framing}?5")["code"] == "no_space"
            finally:
                daemon.terminate()
