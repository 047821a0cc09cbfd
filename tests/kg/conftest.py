import pytest

import scenekg
from tests.small_stores import STREET, write


@pytest.fixture
def graph(tmp_path):
    """The store that the `cli` fixture uses, with the dataset `street`."""
    store = scenekg.open(tmp_path / "scenekg-store")
    store.load("table", write(tmp_path / "street.csv", STREET))
    return store
