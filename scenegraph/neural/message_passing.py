"""The paper's graph network, and SGPN's. A layer updates node (n, width) and edge (m, width) states."""

import torch
from torch import Tensor, nn
from torch_geometric.utils import degree, scatter

from scenegraph.neural.layers import mlp


def _incident_mean(as_subject: Tensor, as_object: Tensor, edge_index: Tensor, nodes: int) -> Tensor:
    """Equation 6: each node's mean over the messages of the edges that leave it and that reach it."""
    subject, target = edge_index
    total = scatter(as_subject, subject, dim_size=nodes) + scatter(as_object, target, dim_size=nodes)
    return total / degree(edge_index.ravel(), nodes, total.dtype).clamp(min=1)[:, None]


class GruLayer(nn.Module):
    """One round of message passing with GRU updates: the paper's equations 2 to 7."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.phi_s, self.phi_p, self.phi_o = (mlp(width, width, width) for _ in range(3))
        self.node_norm, self.edge_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.node_gru, self.edge_gru = nn.GRUCell(width, width), nn.GRUCell(width, width)

    def forward(self, nodes: Tensor, edges: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor]:
        # Nodes are transformed first and gathered after: there are far fewer of them than edges.
        subjects = self.phi_s(nodes).index_select(0, edge_index[0])
        objects = self.phi_o(nodes).index_select(0, edge_index[1])
        predicates = self.phi_p(edges)
        as_subject, as_object = self.node_norm(predicates + objects), self.node_norm(predicates + subjects)
        return (
            self.node_gru(_incident_mean(as_subject, as_object, edge_index, len(nodes)), nodes),
            self.edge_gru(self.edge_norm(subjects + objects), edges),
        )


class TripletLayer(nn.Module):
    """SGPN's residual graph convolution (Wald et al., 2020): an MLP over each whole triplet."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.triplet, self.update = mlp(3 * width, width, 3 * width), mlp(width, width, width)

    def forward(self, nodes: Tensor, edges: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor]:
        subjects, objects = (nodes.index_select(0, end) for end in edge_index)
        triplets = self.triplet(torch.cat([subjects, edges, objects], dim=1))
        as_subject, edges, as_object = triplets.chunk(3, dim=1)
        return nodes + self.update(_incident_mean(as_subject, as_object, edge_index, len(nodes))), edges


class GraphNetwork(nn.Module):
    """A stack of layers, each with its own weights. It returns the normalised sum of all their states."""

    def __init__(self, width: int, layers: int, layer: type[GruLayer | TripletLayer] = GruLayer) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer(width) for _ in range(layers))
        self.node_norm, self.edge_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, nodes: Tensor, edges: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor]:
        node_sum = edge_sum = nodes.new_zeros(())
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, edge_index)
            node_sum, edge_sum = node_sum + nodes, edge_sum + edges
        return self.node_norm(node_sum), self.edge_norm(edge_sum)
