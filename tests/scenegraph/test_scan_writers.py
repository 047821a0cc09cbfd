"""A synthetic scan gives one result, whichever program saved it and wherever its origin is."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.recfunctions import unstructured_to_structured

from scenedata import ply
from scenedata.errors import UserError
from scenedata.indoor import BOX_COLUMNS, pack_points, unpack_points
from scenedata.scans.options import ScanOptions
from scenedata.scans.reading import read_scan
from scenedata.synthetic.rooms import write_rooms
from scenegraph.data.rooms import with_fitted_boxes
from scenegraph.models.geometry import GeometryModel
from scenegraph.neural.trainer import Trainer
from scenegraph.training import fit_model
from scenekg.rooms import predict_scan
from tests.scenegraph import bedroom
from tests.scenegraph.rooms import TINY, read_scenes

UTM = np.array([456_000.0, 5_429_000.0, 115.0])


@pytest.fixture(scope="module")
def cloud():
    """The bedroom's points in float32, with room-sized clutter under the id 0."""
    xyz, ids = bedroom.points(bedroom.boxes(), 60)
    clutter = np.random.default_rng(0).uniform(0, 4, (40, 3))
    return np.r_[xyz, clutter].astype("f4"), np.r_[ids, np.zeros(40, int)]


@pytest.fixture(scope="module")
def models(few):
    trained = [fit_model(few, method, "points", TINY, Trainer()) for method in ("joint", "no-prior")]
    return [GeometryModel(), *trained]


def saved(path, xyz, ids, name="objectId", id_type="<u2", binary=True):
    row_type = np.dtype([*((axis, xyz.dtype) for axis in "xyz"), (name, id_type)])
    ply.write_vertices(path, unstructured_to_structured(np.c_[xyz, ids], row_type), binary=binary)
    return path


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("field", [None, "objectId", "scalar_objectId"])
def test_cloudcompares_file_gives_the_originals_objects(cloud, binary, field, tmp_path):
    xyz, ids = cloud
    original = read_scan(saved(tmp_path / "a.ply", xyz, ids), ScanOptions())
    assert original["instance"].tolist() == [str(number) for number in range(1, 16)]
    without_id = np.r_[ids[:-10], [np.nan] * 10]
    path = saved(tmp_path / "b.ply", xyz, without_id, "scalar_objectId", "<f4", binary)
    if not binary:
        path.write_bytes(path.read_bytes().replace(b"nan", b"-nan(ind)", 1).replace(b"\n", b" \r\n"))
    pd.testing.assert_frame_equal(read_scan(path, ScanOptions(instance_field=field)), original)


@pytest.mark.parametrize("wrong", [1.5, np.inf])
def test_an_id_must_be_whole(cloud, wrong, tmp_path):
    path = saved(tmp_path / "a.ply", cloud[0], np.r_[cloud[1][:-1], wrong], "scalar_instance", "<f4")
    with pytest.raises(UserError, match="whole numbers"):
        read_scan(path, ScanOptions())


def assert_shifted(model, near, far):
    found, moved = (predict_scan(model, scan, top=0) for scan in (near, far))
    key = ["subject", "predicate", "object"]
    probabilities = [each.relations.set_index(key)["probability"].sort_index() for each in (found, moved)]
    pd.testing.assert_series_equal(*probabilities, atol=1e-4)
    centres = [each.objects[BOX_COLUMNS[:3]] for each in (found, moved)]
    np.testing.assert_allclose(centres[1] - centres[0] - UTM, 0, atol=1e-5)


@pytest.mark.parametrize("form", ["binary", "ascii", "ascii under a float header", "npz"])
def test_map_coordinates_give_the_unshifted_result(cloud, models, form, tmp_path):
    xyz, ids = (each[:-40] for each in cloud)
    far = saved(tmp_path / "far.ply", xyz + UTM, ids, binary=form == "binary")
    if form == "npz":
        np.savez(far := tmp_path / "far.npz", points=xyz + UTM, instance=ids)
    elif form.endswith("header"):
        far.write_bytes(far.read_bytes().replace(b"property double", b"property float"))
    for model in models:
        assert_shifted(model, saved(tmp_path / "near.ply", xyz, ids), far)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_boxes_in_round_numbers_give_the_unshifted_result(seed):
    table = bedroom.boxes()
    measures = [*"xyz", "length", "width", "height"]
    table[measures] = (table[measures] + np.random.default_rng(seed).uniform(0, 0.15, (15, 6))).round(1)
    far = table.copy()
    far[list("xyz")] += UTM
    assert_shifted(GeometryModel(), table, far)


@pytest.mark.parametrize("binary", [True, False])
def test_map_coordinates_that_were_rounded_to_floats_are_refused(cloud, binary, tmp_path):
    path = saved(tmp_path / "a.ply", (cloud[0] + UTM).astype("f4"), cloud[1], binary=binary)
    with pytest.raises(UserError, match=r"steps of 0\.5 m.*double precision"):
        read_scan(path, ScanOptions())


def test_3rscan_folders_from_cloudcompare_in_map_coordinates(models, tmp_path):
    near, far = tmp_path / "near", tmp_path / "far"
    write_rooms(near, 2, points_per_object=40)
    for path in (*near.rglob("3RScan.json"), *near.glob("obj_boxes*")):
        path.unlink()
    shutil.copytree(near, far)
    for path in far.rglob("*.ply"):
        *axes, ids = ply.read_vertices(path, [*"xyz", "objectId"]).values()
        xyz = np.r_[np.column_stack(axes), [[0, 0, 0]]] + UTM
        saved(path, xyz, np.r_[ids, np.nan], "scalar_objectId", "<f4")
    for path in far.rglob("semseg*.json"):
        semseg = json.loads(path.read_text())
        for group in semseg["segGroups"]:
            group["obb"]["centroid"] = list(group["obb"]["centroid"] + UTM)
        path.write_text(json.dumps(semseg))
    scenes, moved = (with_fitted_boxes(read_scenes(each, each / "scans"), "points") for each in (near, far))
    assert moved.has("points").all()
    shift = moved.objects[BOX_COLUMNS] - scenes.objects[BOX_COLUMNS]
    np.testing.assert_allclose(shift - np.r_[UTM, 0, 0, 0, 0], 0, atol=1e-5)
    for model in models:
        np.testing.assert_allclose(
            *(model.predict_pairs(each).predicates for each in (scenes, moved)), atol=1e-4
        )


@given(st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 3), max_size=5))
def test_packed_points_keep_their_place(points):
    xyz_m = np.reshape(points, (-1, 3))
    np.testing.assert_allclose(unpack_points(pack_points(xyz_m)), xyz_m, rtol=0, atol=4e-6)
