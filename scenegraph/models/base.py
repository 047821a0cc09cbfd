"""The interface of a scene graph model, and what every model can do with it. Nothing here imports torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from learning.curves import Curves
from scenedata.errors import UserError
from scenedata.options import option
from scenedata.pictures import check_picture
from scenedata.report import log
from scenedata.scans.options import ScanOptions
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.rooms import WholeRooms, with_fitted_boxes
from scenegraph.data.scans import read_room
from scenegraph.data.scenes import Scenes
from scenegraph.output.graphs import RoomGraph, Selection, object_rows, relation_rows
from scenegraph.settings import Input, Settings, Task, check_choice

if TYPE_CHECKING:
    from scenegraph.prior.counts import PairCounts


@dataclass(frozen=True)
class ModelInfo:
    """What a model is, and what it was trained on. A model's folder holds it as JSON."""

    method: str
    """The model's name in the registry."""
    input: Input
    settings: Settings
    classes: dict[str, str]
    """Labels by class IRI."""
    rooms: list[str]
    """Every room that the model or its prior saw, those that chose the epoch included."""
    scenes: int
    """The number of training sub-scenes."""
    checksum: str
    """Of the training data."""
    seed: int
    epoch: int = 0
    """The epoch whose weights were kept; 0 if the model took no gradient step."""
    curves: Curves = field(default_factory=Curves)
    licence: str = ""
    """The terms of the data that the model and its prior learned from."""


@dataclass(frozen=True)
class SceneGraphModel(ABC):
    """Predicts the relations between objects. A subclass implements :meth:`predict_pairs`."""

    info: ModelInfo

    classifies_objects: ClassVar[bool] = True
    """Whether it can predict the objects' classes (SGCls), given geometry."""
    reads_boxes: ClassVar[bool] = False
    """Whether boxes are all the geometry that it needs. Objects with only points then get fitted boxes."""

    @abstractmethod
    def predict_pairs(self, scenes: Scenes, task: Task = "predcls") -> ModelOutput:
        """Score every pair of ``scenes``, which are :meth:`readable`, for a task that has been checked."""

    @property
    def pair_counts(self) -> "PairCounts | None":
        """The counts by pair of classes that ``suggest`` reads, if the model keeps them."""
        return None

    def readable(self, scenes: Scenes) -> Scenes:
        """The part of ``scenes`` that has this model's input. What is left out is reported."""
        if self.reads_boxes and self.info.input != "labels":
            return with_fitted_boxes(scenes, self.info.input).usable_with("boxes")
        return scenes.usable_with(self.info.input)

    def check_task(self, task: str) -> None:
        """Refuse a task that the model cannot do."""
        check_choice("task", task, Task)
        if task == "sgcls" and self.info.input == "labels":
            raise UserError(
                "This model sees only labels, so it cannot predict them. "
                f"Give each object a label, and use {option('task', 'predcls')}."
            )
        if task == "sgcls" and not self.classifies_objects:
            raise UserError(
                f"The model {self.info.method} does not name objects. "
                f"Leave out {option('task')}, or train a model."
            )

    def predict(
        self,
        scan: Path | str | pd.DataFrame,
        *,
        options: ScanOptions | None = None,
        label_map: Mapping[str, str] | Path | str | pd.DataFrame | None = None,
        task: Task | None = None,
        top: int | None = None,
        min_probability: float | None = None,
        one_per_pair: bool = False,
        draw: Path | str | None = None,
        replace: bool = False,
        name: str | None = None,
    ) -> RoomGraph:
        """The scene graph of one room, from a DataFrame of boxes or a scan's file.

        :func:`scenekg.rooms.predict_scan` calls this, and describes the arguments, result and errors.
        Here ``name`` only names the room in the result, and nothing is stored.
        """
        self.check_task(task or "predcls")
        selection = Selection.of(top, min_probability, one_per_pair)
        check_picture(draw, replace=replace)
        room = read_room(scan, options or ScanOptions(), label_map, self.info.classes, name)
        if self.info.input == "points" and not self.reads_boxes and not room.has("points").all():
            raise UserError("This model needs points, and a table of boxes has none.")
        if self.info.input == "labels":
            log.warning("This model was trained on labels alone, and ignores the room's geometry.")
        output, objects = self._predict_room(room, task)
        relations = relation_rows(room, output, objects, selection)
        if draw is not None:
            from scenegraph.output.room_picture import draw_room

            draw_room(objects, relations, draw)
        return RoomGraph(relations, objects.drop(columns="iri"), room=room)

    def _predict_room(self, room: WholeRooms, task: Task | None) -> tuple[ModelOutput, pd.DataFrame]:
        """The pairs' scores, and the objects. The column ``named`` marks those whose class was predicted."""
        to_name = ((room.objects["label"] == "") | (task == "sgcls")) & self.classifies_objects
        if task == "predcls":
            if to_name.all():
                raise UserError(
                    f"{option('task', task)} needs labels, and the scan has none; "
                    f"give {option('label_file')}."
                )
            to_name[:] = False
        self.check_task("sgcls" if to_name.any() else "predcls")
        output = self.predict_pairs(room, "sgcls" if to_name.all() else "predcls")
        objects = object_rows(room, output, self.info.classes)
        if to_name.any():
            log.info("Predicted the classes of %s objects.", f"{to_name.sum():,}")
            if not to_name.all():  # the relations use the given labels, so the rest need a pass of their own
                named = object_rows(room, self.predict_pairs(room, "sgcls"), self.info.classes)
                objects = pd.concat([objects[~to_name], named[to_name]]).sort_index()
        return output, objects.assign(named=to_name)
