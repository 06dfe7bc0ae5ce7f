"""`pytest --quick` leaves a test out at the moment it asks for something costly."""

import pytest

enabled = False
# These ask for nothing costly, but take long: they wait out timeouts, or start many processes.
SLOW = (
    "tests/daemon/benchmarks/",
    "tests/daemon/deployments/",
    "tests/daemon/cli/test_pull_command.py",
    "tests/daemon/jobs/test_command",
    "tests/devices/conformance/test_commands.py",
    "tests/devices/protocol/test_reuse.py",
    "tests/devices/sessions/test_pool.py",
    "tests/transfer/sources/",
)


def leave_out(needs):
    """Called by whatever gives a test an outside program, a download or a daemon of its own."""
    if enabled:
        pytest.skip(f"needs {needs}", allow_module_level=True)
