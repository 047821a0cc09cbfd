"""Small sub-scenes for tests, made without a store."""

from dataclasses import replace

import pandas as pd

from scenedata.indoor import PREDICATE_LABELS, PREDICATES
from scenedata.readers import ssg3d
from scenegraph.data.scenes import Scenes
from scenegraph.settings import Schedule, Settings

TINY = Settings(
    width=16, layers=2, points=(32, 16, 8), pointnet=(8, 16), merge=(16,),
    prior=Schedule(2), pretraining=Schedule(2), training=Schedule(2),
)  # fmt: skip


def scenes_of(*described):
    """Each scene is (labels, triplets); a triplet is (subject's place, predicate, object's place)."""
    objects = [
        ("d", f"room{number}", f"s{number}", "validation", f"{number}/{place}", str(place), label, label)
        for number, (labels, _) in enumerate(described)
        for place, label in enumerate(labels)
    ]
    triplets = [
        (f"{number}/{subject}", PREDICATES[PREDICATE_LABELS.index(label)], f"{number}/{target}")
        for number, (_, listed) in enumerate(described)
        for subject, label, target in listed
    ]
    return Scenes.of(
        pd.DataFrame(
            objects, columns=["dataset", "room", "scene", "split", "iri", "instance", "label", "class"]
        ),
        pd.DataFrame(triplets, columns=["subject", "predicate", "object"]),
        {},
    )


def read_scenes(path, scans=None):
    """What an export of the reader's tables would give, with labels standing in for class IRIs."""
    tables = ssg3d.read(path, scans=scans)
    entities = tables.entities.assign(**{"iri": tables.entities["entity"], "class": tables.entities["label"]})

    class Export:
        labels = pd.DataFrame(columns=["dataset", "label", "class"])

    Export.tables = {"d": replace(tables, entities=entities)}
    return Scenes.from_export(Export)
