import pytest

from scenedata.synthetic.rooms import write_rooms
from tests.scenegraph.rooms import read_scenes


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms") / "synthetic"
    write_rooms(folder, 28, points_per_object=120)
    return read_scenes(folder, folder / "scans")


@pytest.fixture(scope="session")
def few(rooms):
    return rooms.where(rooms.scene_of < 6)
