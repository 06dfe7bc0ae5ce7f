"""`pytest --quick` leaves a test out at the moment it asks for something costly, so there is no list to keep."""

import pytest

enabled = False


def leave_out(needs):
    """Called by whatever gives a test an outside program, a download or a daemon of its own."""
    if enabled:
        pytest.skip(f"needs {needs}", allow_module_level=True)
