"""The scene graph network against its plain version, at the paper's sizes; and the default prior's time.

    python -m benchmarks.scenegraph_speed [--scenes 16] [--device cpu]

Both start from the same sampled points and weights, on synthetic sub-scenes of nine objects. A training
step takes all the sub-scenes; the plain version adds up their gradients one by one. Ours encodes the
points once for a whole run, so a step is charged a 40th of that, the paper's epochs.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

import scenekg
from benchmarks import scenegraph_plain as plain
from benchmarks.measure import SCENEKG, measure, real_data
from learning.device import resolve_device
from scenedata.synthetic.rooms import SUB_SCENE_SIZE, write_rooms
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo
from scenegraph.models.paper.variants import KnowledgeModel
from scenegraph.neural.batches import graphs_of
from scenegraph.settings import PRESETS


@dataclass
class Work:
    """An untrained model and its input, with each job done both ways."""

    model: KnowledgeModel
    scenes: Scenes
    device: torch.device

    def __post_init__(self) -> None:
        self.network, self.classes = self.model.network.to(self.device), list(self.scenes.classes)
        self.network.encoder.requires_grad_(False)
        self.points, self.cloud = self.network.encoder.sampled(self.scenes)
        self.raw = graphs_of(self.scenes, self.classes, points=self.points[self.cloud])

    def encoded(self, nodes: bool = True) -> list[Data]:
        scene = torch.tensor(self.scenes.scene_of)
        codes = self.network.encoder.encode(self.points, self.cloud, scene, nodes=nodes)
        return graphs_of(self.scenes, self.classes, **codes._asdict())

    def infer(self, task: str) -> Tensor:
        return torch.tensor(self.model.predict_graphs(self.encoded(task == "sgcls"), task).predicates)

    @torch.no_grad()
    def infer_plainly(self, task: str, per_pair: bool) -> Tensor:
        passes = [self._plain(graph, task == "predcls", per_pair)[-1] for graph in self.raw]
        return torch.cat([out.predicates[:, 1:].exp().cpu() for out in passes])

    def learn(self, graphs: list[Data]) -> Tensor:
        batch = Batch.from_data_list(graphs).to(self.device)
        given = batch.batch % 2 == 0
        self.network.zero_grad()
        self.network.loss(self.network(batch, given), batch, given).backward()
        return self._step()

    def learn_plainly(self, per_pair: bool) -> Tensor:
        self.network.zero_grad()
        for number, graph in enumerate(self.raw):
            passes = self._plain(graph, number % 2 == 0, per_pair)
            given = torch.full_like(graph.y, number % 2 == 0, dtype=torch.bool)
            (self.network.loss(passes, graph, given) / len(self.raw)).backward()
        return self._step()

    def _plain(self, graph: Data, given: bool, per_pair: bool) -> list:
        graph.to(self.device)
        return plain.forward(
            self.network, graph.points, graph.edge_index, graph.y if given else None, per_pair
        )

    def _step(self) -> Tensor:
        """Adam's work at a rate of 0, which keeps the weights alike. Returns every 97th gradient."""
        if not hasattr(self, "adam"):
            self.adam = torch.optim.Adam(self.network.parameters(), lr=0, fused=True)
        self.adam.step()
        return torch.cat(
            [w.grad.ravel()[::97].cpu() for w in self.network.parameters() if w.grad is not None]
        )


def prepared(folder: Path, count: int, preset: str, device: torch.device) -> Work:
    write_rooms(folder / "rooms", max(count // 2, 2), points_per_object=1500)
    graph = scenekg.open(folder / "store")
    graph.load("3dssg", folder / "rooms", scans=folder / "rooms" / "scans")
    scenes = Scenes.from_export(graph.export(datasets="3dssg", triples=False))
    scenes = scenes.where(scenes.sizes[scenes.scene_of] == SUB_SCENE_SIZE)
    scenes = scenes.where(scenes.scene_of < count)
    torch.manual_seed(0)
    info = ModelInfo("knowledge", "points", PRESETS[preset], scenes.classes, [], len(scenes), "", 0)
    return Work(KnowledgeModel(info, KnowledgeModel.build_network(info)), scenes, device)


def timed(job: Callable, repeats: int) -> tuple[float, object]:
    """The best time of ``repeats``, and the result. Results come to the CPU, so a GPU has finished."""
    times_s = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        result = job()
        times_s.append(time.perf_counter() - start_s)
    return min(times_s), result


def compare(work: Work, repeats: int) -> pd.DataFrame:
    encoding_s, graphs = timed(work.encoded, repeats)
    jobs = {
        "training step": (
            partial(work.learn, graphs),
            work.learn_plainly,
            encoding_s / PRESETS["paper"].training.epochs,
        ),
        "PredCls": (partial(work.infer, "predcls"), partial(work.infer_plainly, "predcls"), 0),
        "SGCls": (partial(work.infer, "sgcls"), partial(work.infer_plainly, "sgcls"), 0),
    }
    rows = []
    for job, (ours, plainly, extra_s) in jobs.items():
        ours_s, result = timed(ours, repeats)
        ours_s += extra_s
        for per_pair in (True, False):
            plain_s, expected = timed(partial(plainly, per_pair), 1 if per_pair else repeats)
            difference = float((result - expected).norm() / expected.norm())
            encodes = "each pair" if per_pair else "each object"
            rows.append((job, encodes, plain_s, ours_s, plain_s / ours_s, difference))
    return pd.DataFrame(
        rows, columns=["job", "plain encodes", "plain s", "ours s", "speed-up", "relative difference"]
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scenes", type=int, default=16)
    parser.add_argument("--preset", choices=list(PRESETS), default="paper")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-prior", action="store_true", help="leave out the prior on 3DSSG")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        work = prepared(Path(scratch), options.scenes, options.preset, resolve_device(options.device))
        print(f"{len(work.scenes)} sub-scenes, preset {options.preset}, {torch.get_num_threads()} threads")
        print(compare(work, options.repeats).to_string(index=False, float_format="{:.3g}".format))
        if not options.no_prior:
            scenekg.open(Path(scratch, "real")).load("3dssg", real_data() / "3dssg")
            command = ["scenegraph", "prior", "--dataset", "3dssg", "--device", options.device]
            cost = measure(
                *SCENEKG, *command, "--store", Path(scratch, "real"), "--out", Path(scratch, "prior")
            )
            print(f"The default prior on 3DSSG, from the store: {cost}")


if __name__ == "__main__":
    main()
