"""A trained model with all that it needs, and its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from embeddings.graph import PARTS, Graph
from embeddings.model import Embedding
from embeddings.settings import Settings
from embeddings.trainer import build_embedding
from learning.curves import Curves
from learning.device import resolve_device
from scenedata.errors import UserError
from scenedata.export import ExportInfo
from scenedata.folders import read_info, write_folder

KIND = "embedding model"
CURVES_PICTURE = "curves.png"


@dataclass(frozen=True)
class ModelInfo:
    """How a model came to be."""

    settings: Settings
    seed: int
    data_checksum: str
    export: ExportInfo | None
    """None for a model of plain triples."""
    sequences: dict[str, list[str]]
    """By dataset: those that it was trained on."""
    class_relation: int | None
    curves: Curves
    kept_epoch: int


@dataclass(frozen=True)
class TrainedModel:
    """Weights, the graph that they describe, and its export's ``classes`` and ``labels``, if any."""

    info: ModelInfo
    embedding: Embedding
    graph: Graph
    classes: pd.DataFrame
    labels: pd.DataFrame

    def check_data(self, checksum: str, described: str) -> None:
        """Refuse data other than that which the model was trained on."""
        if checksum != self.info.data_checksum:
            raise UserError(
                f"The model was trained on another export or graph (checksum {self.info.data_checksum[:12]}) "
                f"than {described} ({checksum[:12]}). Give that one, or train again."
            )

    def save(self, path: Path) -> None:
        """Write the model folder, whole or not at all."""
        graph = self.graph
        triples = pd.DataFrame(graph.facts(), columns=["head", "relation", "tail"])
        sizes = [len(getattr(graph, part)) for part in PARTS]
        triples["part"] = pd.Categorical.from_codes(np.repeat(range(len(PARTS)), sizes), pd.Index(PARTS))
        tables = {
            "triples": triples,
            "nodes": graph.nodes,
            "relations": pd.DataFrame({"iri": graph.relations}),
            "classes": self.classes,
            "labels": self.labels,
        }
        # Copies, since safetensors refuses the views that some PyKEEN models hold.
        weights = {
            name: value.to("cpu", copy=True).contiguous()
            for name, value in self.embedding.state_dict().items()
        }
        with write_folder(path, KIND, msgspec.to_builtins(self.info)) as folder:
            save_file(weights, folder / "weights.safetensors")
            for name, table in tables.items():
                table.to_parquet(folder / f"{name}.parquet", index=False, compression="zstd")
            self.info.curves.plot(folder / CURVES_PICTURE, self.info.settings.model, self.info.kept_epoch)

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> Self:
        """Read a model folder onto a device."""
        target = resolve_device(device)
        try:
            info = msgspec.convert(read_info(path, KIND), ModelInfo)
            triples, nodes, relations, classes, labels = (
                pd.read_parquet(path / f"{name}.parquet")
                for name in ("triples", "nodes", "relations", "classes", "labels")
            )
            ids = triples[["head", "relation", "tail"]].to_numpy()
            graph = Graph(
                node_count=len(nodes),
                relation_count=len(relations),
                class_relation=info.class_relation,
                nodes=nodes,
                relations=pd.Index(relations["iri"]),
                checksum=info.data_checksum,
                **{part: ids[triples["part"] == part] for part in PARTS},
            )
            embedding = build_embedding(graph, info.settings)
            embedding.load_state_dict(load_file(path / "weights.safetensors"))
        except (pa.ArrowException, msgspec.ValidationError, SafetensorError, RuntimeError) as error:
            raise UserError(f"The model {path} is damaged: {error}") from None
        return cls(info, embedding.to(target).eval(), graph, classes, labels)
