"""Sub-scenes as the models see them: objects, every ordered pair of them, and triplets.

A room has one or more scans. 3DSSG cuts each scan into sub-scenes of up to nine objects, and annotates
triplets (subject, predicate, object) within each. Array shapes count n objects and m ordered pairs.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.indoor import BOX_COLUMNS, PREDICATES
from scenedata.options import option
from scenedata.report import log
from scenedata.runs import joined_licences
from scenedata.tables import SceneTables, row_of
from scenegraph.settings import Input

ROLES = ["subject", "predicate", "object"]
MAX_OBJECTS = 300
"""The most objects in one sub-scene, since time and memory grow with the square of their number."""


@dataclass(frozen=True)
class Scenes:
    """The objects and annotated triplets of some sub-scenes, from :meth:`of` or :meth:`from_export`."""

    objects: pd.DataFrame
    """A row an object, scene by scene: ``dataset``, ``room``, ``scan``, ``scene``, ``split``, ``iri``,
    ``instance``, ``label``, ``class``, the box's columns, ``xyz`` (packed points) and ``cloud``, a number
    that the sub-scenes of a scan share for one object's points; -1 without points."""
    triplets: np.ndarray
    """(t, 3): the subject's row, an index into ``PREDICATES``, the object's row."""
    classes: dict[str, str]
    """The vocabulary: labels by class IRI, those that never occur included."""
    licence: str = ""
    """The terms of the datasets that they come from."""

    @classmethod
    def of(
        cls, objects: pd.DataFrame, triplets: pd.DataFrame, classes: dict[str, str], licence: str = ""
    ) -> Self:
        """Join ``triplets`` (``subject``, ``predicate``, ``object`` IRIs) to ``objects``.

        Triplets that are not one of the 26 predicates between two objects of a sub-scene are left out.
        The result does not depend on the order of either table.
        """
        absent = {"scan": objects["scene"], "xyz": None, "cloud": -1} | dict.fromkeys(BOX_COLUMNS, np.nan)
        objects = objects.assign(**{name: value for name, value in absent.items() if name not in objects})
        order = objects.assign(digits=objects["instance"].str.len())
        objects = objects.loc[order.sort_values(["dataset", "scene", "digits", "instance", "iri"]).index]
        objects = objects.reset_index(drop=True)
        ends = objects[["dataset", "scene", "iri"]].reset_index(names="row")
        joined = triplets[ROLES].merge(ends.rename(columns={"iri": "subject"}))
        joined = joined.merge(ends.rename(columns={"iri": "object"}), on=["dataset", "scene", "object"])
        predicate = pd.Index(PREDICATES).get_indexer(joined["predicate"])
        rows = np.column_stack([joined["row_x"], predicate, joined["row_y"]]).astype(np.int64)
        rows = np.unique(rows[(predicate >= 0) & (rows[:, 0] != rows[:, 2])], axis=0)
        used = dict(zip(objects["class"], objects["label"], strict=True))
        return cls(objects, rows, dict(sorted((used | classes).items())), licence)

    @classmethod
    def from_export(cls, export: Export) -> Self:
        """The sub-scenes of an export's indoor datasets."""
        indoor = {name: tables for name, tables in export.tables.items() if tables.source.indoor}
        if not indoor:
            raise UserError(
                f"{', '.join(export.tables)}: no indoor scenes. Load some with: scenekg load 3dssg PATH"
            )
        if others := export.tables.keys() - indoor.keys():
            log.warning("Left out, since they are not indoor scans: %s.", ", ".join(sorted(others)))
        objects = pd.concat([_objects(name, tables) for name, tables in indoor.items()], ignore_index=True)
        clouds = objects.groupby(["dataset", "scan", "instance"]).ngroup()
        labels = export.labels[export.labels["dataset"].isin(list(indoor))]
        return cls.of(
            objects.assign(cloud=clouds.where(objects["xyz"].notna(), -1)),
            pd.concat([_triplets(tables) for tables in indoor.values()]),
            dict(zip(labels["class"], labels["label"], strict=True)),
            joined_licences(tables.source.licence for tables in indoor.values()),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def scene_of(self) -> np.ndarray:
        """(n,): the number of each object's scene."""
        return self.objects.groupby(["dataset", "scene"], sort=False).ngroup().to_numpy(np.int64)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(scenes,): objects per scene."""
        return np.bincount(self.scene_of)

    @cached_property
    def starts(self) -> np.ndarray:
        """(scenes + 1,): the first object row of each scene."""
        return np.concatenate([[0], self.sizes.cumsum()])

    @cached_property
    def pair_starts(self) -> np.ndarray:
        """(scenes + 1,): the first row of ``pairs`` of each scene."""
        return np.searchsorted(self.pairs[:, 0], self.starts)

    @cached_property
    def pairs(self) -> np.ndarray:
        """(m, 2): the subject's and the object's row for every ordered pair within a scene."""
        if self.sizes.max() > MAX_OBJECTS:
            name = self.objects["scene"].iloc[self.starts[self.sizes.argmax()]]
            raise UserError(f"Sub-scene {name} has {self.sizes.max():,} objects; the limit is {MAX_OBJECTS}.")
        counts = self.sizes * (self.sizes - 1)
        scene = np.repeat(np.arange(len(self)), counts)
        subject, other = np.divmod(
            np.arange(len(scene)) - (counts.cumsum() - counts)[scene], self.sizes[scene] - 1
        )
        return self.starts[scene, None] + np.column_stack([subject, other + (other >= subject)])

    @cached_property
    def truth(self) -> np.ndarray:
        """(m, 26) bool: each pair's predicates."""
        key = np.array([len(self.objects), 1])
        truth = np.zeros((len(self.pairs), len(PREDICATES)), bool)
        truth[np.searchsorted(self.pairs @ key, self.triplets[:, [0, 2]] @ key), self.triplets[:, 1]] = True
        return truth

    @property
    def rooms(self) -> list[str]:
        """The rooms' names, sorted."""
        return sorted(self.objects["room"].unique())

    @property
    def checksum(self) -> str:
        """A digest of the objects, their geometry and the triplets."""
        described = self.objects[["room", "scene", "split", "instance", "class", *BOX_COLUMNS]]
        digest = hashlib.sha256(pd.util.hash_pandas_object(described, index=False).to_numpy().tobytes())
        for part in (self.triplets.tobytes(), *self.objects["xyz"].dropna()):
            digest.update(part)
        return digest.hexdigest()[:16]

    def class_indices(self, classes: list[str]) -> np.ndarray:
        """(n,): each object's place in ``classes``, or -1."""
        return pd.Index(classes).get_indexer(self.objects["class"])

    def has(self, input: Input) -> np.ndarray:
        """(n,) bool: which objects have ``input``."""
        needed = {"labels": ["class"], "boxes": BOX_COLUMNS, "points": ["xyz"]}[input]
        return self.objects[needed].notna().all(axis=1).to_numpy()

    def where(self, keep: np.ndarray | pd.Series) -> Self:
        """Keep the objects where ``keep`` (n,) is true, and the triplets between them."""
        keep = np.asarray(keep)
        triplets = self.triplets[keep[self.triplets[:, [0, 2]]].all(axis=1)]
        triplets[:, [0, 2]] = (keep.cumsum() - 1)[triplets[:, [0, 2]]]
        return replace(self, objects=self.objects[keep].reset_index(drop=True), triplets=triplets)

    def in_rooms(self, rooms: list[str]) -> Self:
        """The sub-scenes of some rooms."""
        return self.where(self.objects["room"].isin(rooms))

    def in_split(self, split: str) -> Self:
        """The sub-scenes of ``train``, ``validation`` or ``all``; it is an error if there are none."""
        chosen = self if split == "all" else self.where(self.objects["split"] == split)
        if not len(chosen):
            found = ", ".join(sorted(self.objects["split"].unique())) or "none"
            raise UserError(f"The data has no sub-scene in the split {split!r}. Its splits: {found}.")
        return chosen

    def usable_with(self, input: Input) -> Self:
        """Leave out, and report, objects that lack ``input`` and sub-scenes that are left without a pair."""
        has = self.has(input)
        if not has.any():
            source = option("scans", "DIR") if input == "points" else "obj_boxes or semseg files"
            raise UserError(
                f"None of these {len(self):,} sub-scenes has {input}; "
                f"load it with {source}, or choose another split."
            )
        counts = np.bincount(self.scene_of, has)[self.scene_of]
        for what, skipped, columns in (
            (f"sub-scenes without {input}", counts == 0, ["scene"]),
            ("sub-scenes with one usable object, and so no pair", counts == 1, ["scene"]),
            (f"objects without {input}, with their triplets", ~has & (counts > 1), ["scene", "instance"]),
        ):
            if len(rows := self.objects.loc[skipped, ["dataset", *columns]].drop_duplicates()):
                first = " object ".join(rows.iloc[0, 1:])
                log.warning("Skipped %s: %s (first: %s).", what, f"{len(rows):,}", first)
        if counts.max() < 2:
            raise UserError(f"No sub-scene has two objects with {input}, so there is no pair to relate.")
        return self.where(has & (counts > 1))


def _objects(dataset: str, tables: SceneTables) -> pd.DataFrame:
    """A dataset's rows of ``Scenes.objects``."""
    seen = tables.observations[["sequence", "frame", "entity", *BOX_COLUMNS]]
    objects = (
        seen.merge(tables.frames[["sequence", "frame", "scan", "split"]])
        .merge(tables.entities[["sequence", "entity", "iri", "track", "label", "class"]])
        .merge(tables.points[["sequence", "scan", "track", "xyz"]], how="left")
    )
    names = {"sequence": "room", "frame": "scene", "track": "instance"}
    return (
        objects.drop(columns="entity").rename(columns=names).fillna({"split": "none"}).assign(dataset=dataset)
    )


def _triplets(tables: SceneTables) -> pd.DataFrame:
    """A dataset's relations, with the IRIs of their subjects and objects."""

    def iris(end: str) -> np.ndarray:
        ends = tables.relations.rename(columns={end: "entity"})
        return tables.entities["iri"].to_numpy()[row_of(ends, tables.entities, ["sequence", "entity"])]

    return tables.relations.assign(subject=iris("subject"), object=iris("object"))
