"""The model ``geometry``: heuristics on boxes, with no training. docs/rooms.md lists them.

Its scores are fixed confidences that order the relations; they are not calibrated.
"""

from dataclasses import dataclass

import numpy as np

from scenedata.indoor import BOX_COLUMNS, PREDICATES
from scenedata.names import SSG
from scenegraph.data.boxes import Boxes, PairGeometry
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.predicates import PLACE, reversed_rows
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.settings import Settings, Task

_SLACK = 1.0001
"""Moves each threshold just off its round number, so that rounding errors decide no measured room."""
CONTACT_M = 0.1 * _SLACK
RAISED_M = 0.15 / _SLACK
CLOSE_M = 0.3 * _SLACK
REACH_M = 1.0 * _SLACK
ASIDE_M = 0.1 / _SLACK
HIGHER_M = 0.25 / _SLACK
BIGGER_VOLUME = 2.0 / _SLACK
SAME_SIZE = 1.15 * _SLACK
_SOFT = ("Pillow", "Cushion", "Blanket", "Clothes", "Towel", "Jacket", "Carpet")
_BUILT_IN = ("Door", "Doorframe", "Window", "Windowsill")
_HUNG = ("Curtain", "Blinds")
_UNSURE = 0.2
"""The factor on the score of a relation that holds, but between distant or differently supported objects."""
_INFO = ModelInfo("geometry", "boxes", Settings(), {}, rooms=[], scenes=0, checksum="none", seed=0)


@dataclass(frozen=True)
class GeometryModel(SceneGraphModel):
    """Support, proximity, direction and size relations. Labels help, and are not needed."""

    info: ModelInfo = _INFO

    classifies_objects = False
    reads_boxes = True

    def predict_pairs(self, scenes: Scenes, task: Task = "predcls") -> ModelOutput:
        layout = _Layout(scenes)
        carried, scores = _support(layout)
        scores |= _among_neighbours(layout, carried)
        predicates = np.zeros((len(scenes.pairs), len(PREDICATES)), np.float32)
        for label, score in scores.items():
            predicates[:, PLACE[label]] = score
        return ModelOutput(predicates)


class _Layout:
    """The pairs' geometry, and (n,) masks of the floors, walls, ceilings and all other things."""

    def __init__(self, scenes: Scenes) -> None:
        self.boxes = Boxes.of(scenes.objects[BOX_COLUMNS].to_numpy(float))
        self.pairs, self.pair = scenes.pairs, PairGeometry(self.boxes, scenes.pairs)
        self.classes = scenes.objects["class"].to_numpy(str)
        # A label outside the classes still says that two things are of one kind.
        self.kinds = np.where(self.classes == "", scenes.objects["label"].to_numpy(str), self.classes)
        (length_m, width_m, height_m), bottom_m = self.boxes.size_m.T, self.boxes.bottom_m
        above_m = bottom_m - np.minimum.reduceat(bottom_m, scenes.starts[:-1])[scenes.scene_of]
        slab = (length_m * width_m >= 2) & (height_m <= width_m / 5)
        shapes = {
            "Floor": slab & (above_m < np.where(length_m * width_m >= 12, CONTACT_M, 0.01)),
            "Wall": (height_m >= 2.15) & (width_m <= 0.4) & (length_m >= 2 * width_m),
            "Ceiling": slab & (above_m >= 1.8),
        }
        self.floor, self.wall, self.ceiling = (
            np.where(self.classes == "", shape, self.is_one_of(name)) for name, shape in shapes.items()
        )
        self.thing = ~(self.floor | self.wall | self.ceiling)

    def is_one_of(self, *names: str) -> np.ndarray:
        return np.isin(self.classes, [SSG + name for name in names])


def _support(room: _Layout) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Which pairs (m,) are an object and its one supporter, and the scores of the support predicates."""
    pair, (subject, target) = room.pair, room.pairs.T
    touches, covered = pair.gap_m <= CONTACT_M, pair.in_object.covered[:, :2].prod(axis=1)
    footprint_m2 = room.boxes.size_m[:, :2].prod(axis=1)
    # A seat, a mattress and a shelf's boards lie inside their boxes, so the top is not the only surface.
    rise_m = pair.subject.bottom_m - pair.object.bottom_m
    within = (rise_m >= RAISED_M) & (footprint_m2[subject] < footprint_m2[target])
    on_top = (
        (rise_m > 0) & (pair.subject.bottom_m >= pair.object.top_m - CONTACT_M) & (pair.offset_m[:, 2] > 0)
    )
    on_thing = room.thing[target] & (covered >= 0.5 / _SLACK) & (within | on_top)
    rests = touches & room.thing[subject] & (on_thing | (room.floor[target] & (covered >= 0.25)))
    hangs = touches & room.thing[subject] & (room.wall | room.ceiling)[target]
    of_wall = hangs & room.wall[target] & room.is_one_of(*_BUILT_IN, *_HUNG)[subject]
    built_in = of_wall & room.is_one_of(*_BUILT_IN)[subject]
    # The supporter is a door's or curtain's wall; else the smallest thing beneath; else the wall or ceiling
    # that the object overlaps most.
    looseness = pair.gap_m + 1 - pair.in_object.covered.mean(axis=1)
    costs = [looseness, 2 + np.tanh(footprint_m2[target] / 10) + pair.gap_m / 10, 4 + looseness]
    carried = _least(np.select([of_wall, rests, hangs], costs, np.inf), subject, pair.offset_m)
    rests &= carried & ~of_wall
    lies = (pair.subject.size_m[:, 2] < pair.subject.size_m[:, 1] / 3) | room.is_one_of(*_SOFT)[subject]
    shell = (room.wall[subject] & room.floor[target]) | (room.ceiling[subject] & room.wall[target])
    enclosed = room.thing[target] & (covered >= 0.9) & (pair.subject.top_m < pair.object.top_m + 1e-6)
    return carried, {
        "standing on": 0.9 * (rests & ~lies),
        "lying on": 0.9 * (rests & lies),
        "hanging on": 0.8 * (carried & ~rests & ~built_in),
        "attached to": 0.9 * ((carried & built_in) | (touches & shell)),
        "inside": 0.6 * (rests & ~lies & enclosed),
    }


def _among_neighbours(room: _Layout, carried: np.ndarray) -> dict[str, np.ndarray]:
    """The scores of proximity, direction and size. They are confident only on a shared supporter."""
    pair, (subject, target) = room.pair, room.pairs.T
    supporter = np.full(len(room.kinds), -1)
    supporter[subject[carried]] = target[carried]
    peers = room.thing[subject] & room.thing[target] & ~carried & ~carried[reversed_rows(room.pairs)]
    siblings = peers & (supporter[subject] == supporter[target])
    in_reach = siblings & (pair.gap_m <= REACH_M)
    nearness = np.where(in_reach, 1, _UNSURE * (peers + 1.0 * siblings)) * (0.55 + 0.3 * np.exp(-pair.gap_m))
    closeness = np.where(siblings, 1, _UNSURE * peers) * (0.9 - pair.gap_m)
    named = (room.kinds[subject] != "") & (room.kinds[target] != "")
    alike = peers & named & (room.kinds[subject] == room.kinds[target])
    comparable = np.where(alike | (in_reach & ~named), np.where(in_reach, 0.7, 0.45), _UNSURE * nearness)
    dx_m, dy_m, dz_m = pair.offset_m.T
    least_x_m, least_y_m = (np.maximum(np.abs(across_m) / 2 / _SLACK, ASIDE_M) for across_m in (dy_m, dx_m))
    growth = pair.log_size_ratio.sum(axis=1)
    return {
        "close by": np.where(pair.gap_m <= CLOSE_M, closeness, 0),
        "left": nearness * (dx_m <= -least_x_m),
        "right": nearness * (dx_m >= least_x_m),
        "front": nearness * (dy_m <= -least_y_m),
        "behind": nearness * (dy_m >= least_y_m),
        "bigger than": comparable * (growth >= np.log(BIGGER_VOLUME)),
        "smaller than": comparable * (growth <= -np.log(BIGGER_VOLUME)),
        "higher than": comparable * (dz_m >= HIGHER_M),
        "lower than": comparable * (dz_m <= -HIGHER_M),
        "same as": comparable * (alike & (np.abs(pair.log_size_ratio) <= np.log(SAME_SIZE)).all(axis=1)),
    }


def _least(cost: np.ndarray, subject: np.ndarray, offset_m: np.ndarray) -> np.ndarray:
    """(m,) bool: each subject's pair of least finite cost. Ties go by position, not by id."""
    order = np.lexsort([*offset_m.T, np.linalg.norm(offset_m, axis=1).round(6), cost.round(6), subject])
    chosen = np.zeros(len(cost), bool)
    chosen[order[np.flatnonzero(np.diff(subject[order], prepend=-1))]] = True
    return chosen & np.isfinite(cost)
