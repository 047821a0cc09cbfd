"""Stores that are slow to build, shared by the tests that only read them. Import the fixture to use it."""

from functools import cache

import pytest

import scenekg

DRIVING_FORMATS = ("nuscenes", "lyft", "pandaset", "av2", "kitti")


# Each module that imports a fixture gets its own copy of it, so the building is cached apart.
@cache
def _driving_store(real_data, folder):
    store = scenekg.open(folder)
    for name in DRIVING_FORMATS:
        store.load(name, real_data / name)
    return folder


@pytest.fixture(scope="session")
def driving_store(real_data, tmp_path_factory):
    """A store's folder with the five real driving datasets, named after their formats. Only read it."""
    return _driving_store(real_data, tmp_path_factory.getbasetemp() / "driving-store")
