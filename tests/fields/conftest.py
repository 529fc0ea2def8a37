import pytest

from tests.files.conftest import save

__all__ = ["save"]


@pytest.fixture
def column(save):
    """Save cells as the column x of a table."""

    def column(cells):
        return save("x,label\n" + "".join(f'"{cell}",a\n' for cell in cells))

    return column
