"""What a newcomer is told when the machine lacks something that the tests need."""

import os
import shutil
import subprocess

import pytest

from tests.support.files import write
from tests.support.programs import ROOT, program


@pytest.mark.parametrize("shim", [None, "#!/bin/sh\necho 'pyenv: command not found' >&2; exit 127\n", "#!/gone/sh\n"])
def test_a_missing_or_broken_program_fails_with_the_fix(tmp_path, monkeypatch, shim):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    if shim:
        write(tmp_path / "tool", shim).chmod(0o755)
    with pytest.raises(pytest.fail.Exception, match=r"\.ci/install"):
        program("tool")


def test_without_micromamba_the_set_up_says_how_to_get_it(tmp_path):
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    write(tmp_path / "bin/dpkg-query", "#!/bin/sh\necho installed\n").chmod(0o755)
    write(tmp_path / ".tools/android/ready", "")
    for name in ("bash", "dirname"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    env = {**os.environ, "PATH": str(tmp_path / "bin")}
    done = subprocess.run([tmp_path / ".ci/install"], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Micromamba Installation" in done.stderr
