import pytest

from tests.files.conftest import save
from tests.kafka.broker import broker

__all__ = ["broker", "save"]


@pytest.fixture
def column(save):
    """Save cells as the column x of a table."""

    def column(cells):
        return save("x,label\n" + "".join(f'"{cell}",a\n' for cell in cells))

    return column
