"""The paper's model written plainly, one sub-scene at a time, on the weights of a ``KnowledgeNetwork``.

It follows the equations as they are printed, and is the reference for the outputs and the speed of the
batched network.
"""

import torch
from torch import Tensor

from scenegraph.models.paper.encoders import PointEncoder
from scenegraph.models.paper.networks import Fusion, KnowledgeNetwork, PassOutput
from scenegraph.models.paper.pointnet import MultiScalePointNet
from scenegraph.neural.message_passing import GraphNetwork


def pointnet(net: MultiScalePointNet, points: Tensor) -> Tensor:
    scales = zip(net.scales, net.counts, strict=True)
    return net.merge(torch.cat([scale(points[:, :n]).relu().amax(dim=1) for scale, n in scales], dim=1))


def normalised(points: Tensor, over: tuple[int, ...]) -> Tensor:
    low, high = points.amin(dim=over, keepdim=True), points.amax(dim=over, keepdim=True)
    return (points - (low + high) / 2) / (high - low).amax(dim=2, keepdim=True)


@torch.no_grad()
def encode(encoder: PointEncoder, points: Tensor, pairs: Tensor, per_pair: bool) -> tuple[Tensor, Tensor]:
    """Node and edge features. ``per_pair`` encodes the subject and the object of every pair afresh."""

    def code(placed: Tensor) -> Tensor:
        return torch.cat([pointnet(encoder.context_net, placed), placed.mean(dim=1)], dim=1)

    placed = normalised(points, over=(0, 1))
    subjects, objects = (code(placed[end]) for end in pairs) if per_pair else code(placed)[pairs]
    edges = encoder.edge_out(encoder.edge_in(subjects - objects).relu())
    return pointnet(encoder.object_net, normalised(points, over=(1,))), edges


def message_passing(
    graph: GraphNetwork, nodes: Tensor, edges: Tensor, pairs: Tensor
) -> tuple[Tensor, Tensor]:
    """Equations 2 to 7."""
    subject, target = pairs
    states = []
    for layer in graph.layers:
        s, p, o = layer.phi_s(nodes[subject]), layer.phi_p(edges), layer.phi_o(nodes[target])
        messages = torch.zeros_like(nodes).index_add(0, subject, layer.node_norm(p + o))
        messages = messages.index_add(0, target, layer.node_norm(p + s)) / (2 * (len(nodes) - 1))
        nodes, edges = layer.node_gru(messages, nodes), layer.edge_gru(layer.edge_norm(s + o), edges)
        states.append((nodes, edges))
    all_nodes, all_edges = zip(*states, strict=True)
    return graph.node_norm(sum(all_nodes)), graph.edge_norm(sum(all_edges))


def fuse(fusion: Fusion, features: Tensor, scores: Tensor, prototypes: Tensor) -> Tensor:
    """Equations 8 and 9."""
    z = fusion.inner_norm(fusion.f(features) + fusion.g(prototypes[scores.topk(5).indices]).sum(dim=1))
    return fusion.outer_norm(z + fusion.psi(z))


def forward(
    network: KnowledgeNetwork, points: Tensor, pairs: Tensor, classes: Tensor | None, per_pair: bool = False
) -> list[PassOutput]:
    """Both passes for one sub-scene's points (n, count, 3) and pairs (2, m). PredCls gives ``classes``."""
    nodes, edges = encode(network.encoder, points, pairs, per_pair)
    if classes is not None:
        nodes = network.object_prototypes[classes]
    first = network.classify(*message_passing(network.graph, nodes, edges, pairs))
    if classes is None:
        nodes = fuse(network.node_fusion, nodes, first.objects, network.object_prototypes)
    edges = fuse(network.edge_fusion, edges, first.predicates, network.predicate_prototypes)
    return [first, network.classify(*message_passing(network.graph, nodes, edges, pairs))]
