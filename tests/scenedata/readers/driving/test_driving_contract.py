"""What every driving reader promises, on synthetic files and on the real ones."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scenedata.errors import UserError
from scenedata.readers import reader
from scenedata.tables import EGO_POSE, SCHEMAS, row_of
from tests.driving_files import FRAMES, WRITERS

FRAME, ENTITY = ["sequence", "frame"], ["sequence", "entity"]
pytestmark = pytest.mark.parametrize("name", WRITERS)


@pytest.mark.parametrize("data", ["synthetic", "real"])
def test_tables_are_typed_linked_and_ordered(name, data, tmp_path, request):
    WRITERS[name](tmp_path)
    tables = reader(name)(tmp_path if data == "synthetic" else request.getfixturevalue("real_data") / name)
    frames, observations, relations = tables.frames, tables.observations, tables.relations

    for table_name, table in tables.items():
        assert {column: str(table[column].dtype) for column in SCHEMAS[table_name]} == SCHEMAS[table_name]
    assert tables.source.vocabulary == name
    assert tables.source.licence.startswith("CC BY")
    assert Path(tables.source.path).is_absolute()
    assert tables.sequences["sequence"].tolist() == frames["sequence"].unique().tolist()
    for table, key in ((frames, FRAME), (tables.entities, ENTITY), (observations, [*FRAME, "entity"])):
        assert not table.duplicated(key).any()
    for table in (observations, tables.images, tables.properties):
        assert (row_of(table, frames, FRAME) >= 0).all()
    assert set(row_of(observations, tables.entities, ENTITY)) == set(range(len(tables.entities)))
    for end in ("subject", "object"):
        assert (row_of(relations.rename(columns={end: "entity"}), tables.entities, ENTITY) >= 0).all()

    by_sequence = frames.groupby("sequence")
    assert frames["frame_index"].equals(by_sequence.cumcount())
    assert (by_sequence["elapsed_s"].first() == 0).all()
    assert (by_sequence["elapsed_s"].diff().dropna() > 0).all()
    boxes = observations[observations["is_box"]]
    assert (boxes[["length_m", "width_m", "height_m"]] > 0).all(axis=None)
    assert np.array_equal(boxes["x_m"].notna(), frames["has_pose"].to_numpy()[row_of(boxes, frames, FRAME)])
    assert not tables.images["path"].str.startswith("/").any()


def test_the_hand_worked_car_is_ahead_and_to_the_left(name, tmp_path):
    WRITERS[name](tmp_path)
    tables = reader(name)(tmp_path)
    boxes = tables.observations[tables.observations["is_box"]]
    measured = boxes[["x_m", "y_m", "z_m", "length_m", "width_m", "height_m", "yaw_rad"]].to_numpy()
    np.testing.assert_allclose(measured, [[10, 3, 1, 4, 2, 1.5, math.pi / 2]] * FRAMES, atol=1e-9)
    assert boxes["entity"].nunique() == 1
    assert tables.images["frame"].nunique() == FRAMES
    np.testing.assert_allclose(tables.frames["ego_yaw_rad"], math.pi / 2)
    ego_m = {"kitti": [0, 0, 110], "av2": [0, 0, 0]}.get(name, [100, 200, 0])
    np.testing.assert_allclose(tables.frames[EGO_POSE[:3]], [ego_m] * FRAMES, atol=1e-6)
    if name != "lyft":
        assert np.cos(np.radians(tables.frames["heading_deg"])).min() > 0.999


def test_the_root_and_one_sequence_give_the_same_rows(name, tmp_path):
    inner = WRITERS[name](tmp_path)
    whole, part = reader(name)(tmp_path), reader(name)(inner)
    for table in ("sequences", "frames", "entities", "observations", "relations"):
        pd.testing.assert_frame_equal(getattr(whole, table), getattr(part, table))
    image_files = [[Path(t.source.media_root, path) for path in t.images["path"]] for t in (whole, part)]
    assert image_files[0] == image_files[1]


def test_a_missing_or_empty_folder_is_named(name, tmp_path):
    with pytest.raises(UserError, match="nowhere does not exist"):
        reader(name)(tmp_path / "nowhere")
    with pytest.raises(UserError, match="holds no"):
        reader(name)(tmp_path)


def test_any_file_cut_short_is_named(name, tmp_path):
    WRITERS[name](tmp_path)
    files = [path for path in tmp_path.rglob("*.*") if path.is_file() and path.stat().st_size > 2]
    assert len(files) >= 2
    for path in files:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) * 3 // 5])
        with pytest.raises(UserError, match=path.name):
            reader(name)(tmp_path)
        path.write_bytes(whole)
