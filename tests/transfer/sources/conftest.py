from contextlib import ExitStack, closing

import pytest

from tests.support.origin import Origin


@pytest.fixture
def origin():
    """Makes servers that last as long as the test."""
    with ExitStack() as servers:
        yield lambda *arguments, **options: servers.enter_context(closing(Origin(*arguments, **options)))
