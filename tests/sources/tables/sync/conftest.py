import pytest
from syncing import FIRST_DAY, sync


@pytest.fixture
def shop(scratch):
    """A database with the first day of the shop, whose files are in the current folder."""
    sync(scratch, **FIRST_DAY)
    return scratch
