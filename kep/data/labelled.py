"""Which frames of an export were labelled for which classes, by :mod:`scenedata.coverage`."""

import numpy as np
import pandas as pd

from kep.data.vocabulary import lineage
from scenedata.coverage import USER_TABLE, Layers, Statement, listed_labels
from scenedata.export import Export


def spoken_classes(export: Export, dataset: str) -> dict[str, set[str]] | None:
    """By sequence, the object classes that it can speak of; empty for a sequence without labels.

    None for a table, a detector or rooms, where every sequence speaks of every class that occurs.
    """
    info = export.info.datasets[dataset]
    if info.source.vocabulary == USER_TABLE or info.source.indoor or info.detections_of:
        return None
    parents = dict(zip(export.classes["iri"], export.classes["parents"], strict=True))
    layers = Layers(lambda root: {iri for iri in parents if root in lineage(iri, parents)})
    labels = export.labels[export.labels["dataset"] == dataset]
    listed = frozenset(labels.loc[labels["label"].isin(listed_labels(info.source.vocabulary)), "class"])
    tables = export.tables[dataset]
    spoken: dict[str, set[str]] = {name: set() for name in tables.frames["sequence"].unique()}
    facts = export.presence[(export.presence["dataset"] == dataset) & ~export.presence["accepted"]]
    for name, classes in facts.groupby("sequence")["class"].unique().items():
        recorded = [layer for layer in layers.among(classes) if layer in ("objects", "scenery")]
        # A class that the format does not list came with an appended table, or from a rule.
        spoken[str(name)] = Statement(listed, frozenset(classes)).spoken(layers, recorded)
    return spoken


def has_labels(export: Export, dataset: str, sequences: pd.Series) -> np.ndarray:
    """Whether each of a dataset's ``sequences`` was labelled at all. Those of a test split were not."""
    unlabelled = [name for name, classes in (spoken_classes(export, dataset) or {}).items() if not classes]
    return ~sequences.isin(unlabelled).to_numpy()
