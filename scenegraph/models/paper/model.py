"""The paper's model or one of its baselines, trained: its folder and its predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch_geometric.data import Data

from scenedata.report import log
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import MODEL_KIND, ModelInfo
from scenegraph.models.paper.encoders import ENCODERS
from scenegraph.models.paper.networks import ContextNetwork, CountNetwork, KnowledgeNetwork, Network, Pass
from scenegraph.neural import weights
from scenegraph.neural.batches import graphs_of, ordered_batches
from scenegraph.neural.message_passing import TripletLayer
from scenegraph.recall import Predicted
from scenegraph.settings import Task


def build_network(info: ModelInfo) -> Network:
    """An untrained network."""
    parts = (info.settings, len(info.classes), ENCODERS[info.input](info.settings, len(info.classes)))
    match info.method:
        case "knowledge":
            return KnowledgeNetwork(*parts)
        case "no-prior":
            return ContextNetwork(*parts)
        case "sgpn":
            return ContextNetwork(*parts, TripletLayer)
        case _:
            return CountNetwork(*parts)


@dataclass(frozen=True)
class Model:
    """A network with the classes that it speaks of."""

    info: ModelInfo
    network: Network

    def save(self, path: Path) -> None:
        """Write the model's folder."""
        weights.save_model(path, self.info, self.network)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model's folder."""
        return cls(*weights.load(path, MODEL_KIND, ModelInfo, build_network))

    def graphs(self, scenes: Scenes, task: Task = "sgcls") -> list[Data]:
        """The graphs of ``scenes`` with the encoder's codes. Those for SGCls serve PredCls too."""
        classes = list(self.info.classes)
        looks_at_nodes = task == "sgcls" or -1 in scenes.class_indices(classes)
        return graphs_of(
            scenes, classes, **self.network.encoder.codes(scenes, classes, nodes=looks_at_nodes)._asdict()
        )

    def predict(self, scenes: Scenes, task: Task = "predcls") -> Predicted:
        """Predict every pair of ``scenes``, whose objects must all have the model's input."""
        self.info.check_task(task)
        if len(
            strangers := scenes.objects["label"][scenes.class_indices(list(self.info.classes)) < 0].unique()
        ):
            log.warning("Classes that the model does not know: %d (first: %r).", len(strangers), strangers[0])
        return self.predict_graphs(self.graphs(scenes, task), task)

    def predict_graphs(self, graphs: list[Data], task: Task) -> Predicted:
        """:meth:`predict`, for what :meth:`graphs` returned."""
        answers = [
            (out[-1].predicates[:, 1:].cpu(), out[-1].objects.cpu()) for out in self.passes(graphs, task)
        ]
        predicates, objects = (torch.cat(part).exp().numpy() for part in zip(*answers, strict=True))
        return Predicted(predicates, objects if task == "sgcls" else None, tuple(self.info.classes))

    @torch.no_grad()
    def passes(self, graphs: list[Data], task: Task) -> Iterator[list[Pass]]:
        """The network's passes, batch by batch."""
        for batch in ordered_batches(graphs, self.network.object_alpha.device):
            yield self.network(batch, torch.full_like(batch.y, task == "predcls", dtype=torch.bool))
