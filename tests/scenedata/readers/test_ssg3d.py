import json

import numpy as np
import pytest

from scenedata.errors import UserError
from scenedata.indoor import BOX_COLUMNS, unpack_points
from scenedata.names import SSG
from scenedata.ply import write_vertices
from scenedata.readers.ssg3d import read
from scenedata.synthetic.rooms import write_rooms

PLY = "labels.instances.annotated.v2.ply"
# A quarter turn anticlockwise, then 10 m along x, for row vectors.
TRANSFORM = [0, 1, 0, 0, -1, 0, 0, 0, 0, 0, 1, 0, 10, 0, 0, 1]


def dump(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def sub_scene(scan, relationships=((7, 1, 15, "standing on"),), split=1):
    return {
        "scan": scan,
        "split": split,
        "objects": {"7": "chair", "1": "floor"},
        "relationships": relationships,
    }


@pytest.fixture
def folder(tmp_path):
    dump(tmp_path / "relationships_train.json", {"scans": [sub_scene("a"), sub_scene("b")]})
    dump(tmp_path / "relationships_validation.json", {"scans": [sub_scene("c")]})
    rooms = [{"reference": "a", "scans": [{"reference": "b", "transform": TRANSFORM}]}, {"reference": "c"}]
    dump(tmp_path / "3RScan.json", rooms)
    for scan in "ab":
        (tmp_path / "scans" / scan).mkdir(parents=True)
        rows = [(1, 2, 3, 7), (0, 0, 0, 1), (5, 5, 5, 0), (1, 2, 4, 7)]
        vertices = np.array(rows, [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("objectId", "<u2")])
        write_vertices(tmp_path / "scans" / scan / PLY, vertices)
    return tmp_path


def points(tables):
    return {(row.scan, row.track): unpack_points(row.xyz).tolist() for row in tables.points.itertuples()}


def boxes(tables):
    return tables.observations[tables.observations["is_box"]].set_index("entity")[BOX_COLUMNS]


def test_rescans_join_their_room_and_their_points_are_aligned(folder, caplog):
    tables = read(folder, scans=folder / "scans")
    assert tables.frames[["sequence", "frame", "split"]].to_numpy().tolist() == [
        ["a", "a_1", "train"], ["a", "b_1", "train"], ["c", "c_1", "validation"],
    ]  # fmt: skip
    assert tables.relations.iloc[1].tolist() == ["a", "b_1_7", SSG + "standingOn", "b_1_1"]
    assert points(tables)["a", "7"] == [[1, 2, 3], [1, 2, 4]]
    assert points(tables)["b", "7"] == [[8, 1, 3], [8, 1, 4]]
    assert "loaded without points: 1 (c)" in caplog.text


def test_semseg_boxes_are_aligned_and_graph_to_3d_boxes_win_whatever_their_file(folder):
    box = {"centroid": [1, 2, 3], "axesLengths": [2, 0.9, 1], "normalizedAxes": [1, 0, 0, 0, 0, 1, 0, -1, 0]}
    groups = [{"objectId": key, "id": 99, "obb": box} for key in (7, 1, 55)]
    dump(folder / "scans" / "b" / "semseg.v2.json", {"segGroups": groups})
    refined = {"1": {"param7": [4, 5, 0.1, 1, 1, 0, 45]}, "scene_center": [0, 0, 0]}
    dump(folder / "obj_boxes_val_refined.json", {"b": refined})
    found = boxes(read(folder, scans=folder / "scans"))
    assert len(found) == 2
    assert found.loc["b_1_7"].tolist() == pytest.approx([8, 1, 3, 2, 1, 0.9, np.pi / 2])
    assert found.loc["b_1_1"].tolist() == pytest.approx([1, 1, 0, 4, 5, 0.1, np.pi / 4])


def test_a_cut_off_ply_and_an_object_without_points_are_reported(folder, caplog):
    cut, other = (folder / "scans" / scan / PLY for scan in "ab")
    cut.write_bytes(cut.read_bytes()[:-4])
    other.write_bytes(other.read_bytes().replace(b"0 0 0 1", b"0 0 0 2"))
    assert list(points(read(folder, scans=folder / "scans"))) == [("b", "7")]
    assert f"{cut} is cut off" in caplog.text
    assert "object 1 of b" in caplog.text


def test_a_rescan_without_a_transform_gives_only_aligned_points(folder, caplog):
    dump(folder / "3RScan.json", [{"reference": "a", "scans": [{"reference": "b"}]}])
    assert ("b", "7") not in points(read(folder, scans=folder / "scans"))
    assert "Rescans with no transform" in caplog.text
    (folder / "scans" / "b" / PLY).rename(folder / "scans" / "b" / "labels.instances.align.annotated.v2.ply")
    assert points(read(folder, scans=folder / "scans"))["b", "7"][0] == [1, 2, 3]


def test_bad_triplets_are_reported_and_names_decide_over_indices(folder, caplog):
    rows = [(7, 1, 14, "standing on"), (7, 7, 1, "supported by"), (7, 9, 2, "left"), (1, 7, 40, "adores")]
    dump(folder / "relationships_train.json", {"scans": [sub_scene("a", rows)]})
    assert read(folder / "relationships_train.json").relations["predicate"].tolist() == [SSG + "standingOn"]
    for text in ("self-loops: 1", "absent from their sub-scene: 1", "unknown predicate: 1 ('adores' in a_1)"):
        assert text in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"scans": [sub_scene("c")]}, "c_1 is already in relationships_train.json"),
        ({"scans": [sub_scene("../a")]}, r"\$.scans\[0\].scan"),
        ({"scans": [sub_scene("a", [(7, 1)])]}, r"\$.scans\[0\].relationships\[0\]"),
        ([], "relationships_train.json: Expected `object`"),
    ],
)
def test_a_bad_file_is_named(folder, content, message):
    dump(folder / "relationships_train.json", content)
    with pytest.raises(UserError, match=message):
        read(folder)


def test_wrong_folders(folder):
    with pytest.raises(UserError, match="holds neither"):
        read(folder / "scans")
    with pytest.raises(UserError, match="scans= takes"):
        read(folder, scans=folder / "absent")


def test_synthetic_rooms_agree_with_their_points_after_alignment(tmp_path):
    write_rooms(tmp_path / "rooms", 4)
    tables = read(tmp_path / "rooms", scans=tmp_path / "rooms" / "scans")
    clouds, placed = points(tables), boxes(tables)
    assert len(placed) == len(tables.entities)
    for entity, box in placed.iterrows():
        scan, _, track = entity.split("_")
        cloud = np.array(clouds[scan, track])
        assert (cloud.min(axis=0) + cloud.max(axis=0)) / 2 == pytest.approx(box.iloc[:3].to_numpy(), abs=0.15)
    left = tables.relations[tables.relations["predicate"] == SSG + "left"]
    assert left["subject"].str.contains("rescan").any()
    assert (
        placed.loc[left["subject"], "x_m"].to_numpy() < placed.loc[left["object"], "x_m"].to_numpy()
    ).all()
