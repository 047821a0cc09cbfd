import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import scenegraph_speed
from scenedata.errors import UserError
from scenedata.indoor import PREDICATE_LABELS, pack_points, unpack_points
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo
from scenegraph.models.paper.pointnet import sample_points
from scenegraph.models.registry import trained_class
from scenegraph.neural.layers import focal_loss
from scenegraph.neural.message_passing import GruLayer
from scenegraph.neural.trainer import Trainer
from scenegraph.training import fit_model
from tests.scenegraph.rooms import TINY, scenes_of


def untrained(scenes, method="knowledge", input="points"):
    torch.manual_seed(0)
    info = ModelInfo(method, input, TINY, scenes.classes, [], 0, "", 0)
    return trained_class(method)(info, trained_class(method).build_network(info))


def test_focal_loss_by_hand():
    log_p = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3]]).log()
    truth, alpha = torch.tensor([[1, 0, 0], [0, 1, 1]]).bool(), torch.tensor([0.25, 1, 1])
    none = 0.25 * 0.5**2 * -math.log(0.5)
    each = 0.4**2 * -math.log(0.6) + 0.7**2 * -math.log(0.3)
    assert focal_loss(log_p, truth, alpha).item() == pytest.approx((none + each) / 2)
    summed = 2 * 0.1**2 * -math.log(0.9)
    assert focal_loss(log_p, truth, alpha, summed_mass=True).item() == pytest.approx((none + summed) / 2)


@torch.no_grad()
def test_a_layer_follows_equations_2_to_7():
    torch.manual_seed(0)
    layer, nodes, edges = GruLayer(8), torch.randn(3, 8), torch.randn(3, 8)
    new_nodes, new_edges = layer(nodes, edges, torch.tensor([[0, 0, 2], [1, 2, 0]]))
    message = (
        layer.node_norm(layer.phi_p(edges[0]) + layer.phi_o(nodes[1]))
        + layer.node_norm(layer.phi_p(edges[1]) + layer.phi_o(nodes[2]))
        + layer.node_norm(layer.phi_p(edges[2]) + layer.phi_s(nodes[2]))
    ) / 3
    torch.testing.assert_close(new_nodes[0], layer.node_gru(message, nodes[0]))
    message = layer.edge_norm(layer.phi_s(nodes[2]) + layer.phi_o(nodes[0]))
    torch.testing.assert_close(new_edges[2], layer.edge_gru(message, edges[2]))


def test_batched_outputs_and_gradients_equal_the_plain_version(rooms):
    full = rooms.where(rooms.sizes[rooms.scene_of] == 9)
    full = full.where(full.scene_of < 4)
    table = scenegraph_speed.compare(scenegraph_speed.Work(untrained(full), full, torch.device("cpu")), 1)
    assert len(table) == 6
    assert table["relative difference"].max() < 1e-4


def test_prefixes_are_farthest_point_subsets():
    cloud = np.random.default_rng(0).normal(size=(50, 3)).astype("float32")
    points = sample_points([cloud], 50, 10)[0]
    assert sorted(points.tolist()) == sorted(cloud.tolist())
    for size in range(1, 10):
        assert torch.cdist(points, points[:size]).amin(dim=1).argmax() == size


@pytest.mark.parametrize("input", ["points", "boxes"])
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_the_order_of_points_and_objects_changes_nothing(few, input, seed):
    rng = np.random.default_rng(seed)
    mixed = few.objects.assign(
        xyz=[pack_points(rng.permutation(unpack_points(xyz))) for xyz in few.objects["xyz"]],
        instance=pd.Series(rng.permutation(len(few.objects))).astype("str"),
        was=range(len(few.objects)),
    )
    mixed = Scenes.of(
        mixed, pd.DataFrame(columns=["subject", "predicate", "object"], dtype="str"), few.classes
    )
    was = mixed.objects["was"].to_numpy()
    assert (was != np.arange(len(was))).any()
    model = untrained(few, input=input)
    before, after = model.predict_pairs(few, "sgcls"), model.predict_pairs(mixed, "sgcls")
    np.testing.assert_allclose(after.objects, before.objects[was], atol=1e-5)
    np.testing.assert_allclose(
        after.predicates[np.lexsort(was[mixed.pairs].T[::-1])], before.predicates, atol=1e-5
    )


@pytest.mark.parametrize("method", ["knowledge", "no-prior", "sgpn"])
def test_sgcls_never_looks_at_the_true_classes_and_predcls_does(few, method):
    model = untrained(few, method)
    relabelled = replace(few, objects=few.objects.assign(**{"class": "chair"}))
    for task, same in (("sgcls", True), ("predcls", False)):
        assert (
            np.array_equal(*(model.predict_pairs(each, task).predicates for each in (few, relabelled)))
            == same
        )


def test_a_single_point_and_a_flat_box_give_numbers(few):
    degenerate = few.objects.assign(xyz=pack_points(np.ones((1, 3))), height_m=0.0)
    for input in ("points", "boxes"):
        predicted = untrained(few, input=input).predict_pairs(replace(few, objects=degenerate), "sgcls")
        assert np.isfinite(predicted.predicates).all()


def test_count_tables_by_hand():
    standing = (["floor", "chair"], [(1, "standing on", 0)])
    scenes = scenes_of(standing, standing, (["floor", "chair"], []), (["bed", "bed"], [(0, "left", 1)]))
    asked = scenes_of((["chair", "floor"], []), (["unicorn", "floor"], []))
    for method, seen, unseen in (
        ("label-pairs", (2 + 2 / 8) / 4, 2 / 8),
        ("co-occurrence", (2 + 2 / 3) / 3, 2 / 3),
    ):
        predicted = fit_model(scenes, method, "labels", TINY, Trainer()).predict_pairs(asked)
        assert predicted.predicates[[0, 2], PREDICATE_LABELS.index("standing on")] == pytest.approx(
            [seen, unseen]
        )


def test_a_huge_sub_scene_is_refused():
    with pytest.raises(UserError, match="301 objects; the limit is 300"):
        _ = scenes_of((["box"] * 301, [])).pairs
