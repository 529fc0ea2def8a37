import os

import pytest


@pytest.fixture
def seeds():
    """Return a range of seeds. STREAMTREE_TEST_EFFORT multiplies their number."""
    effort = float(os.environ.get("STREAMTREE_TEST_EFFORT", "1"))
    return lambda count: range(max(1, round(count * effort)))
