"""New data, laid out in a trained model's classes."""

from dataclasses import dataclass

import numpy as np

from kep.evidence import Sightings, export_sightings, own_labels, table_sightings
from kep.frames import Frames
from kep.model import Domain, Model
from kep.vocabulary import PREDICTED_KINDS
from scenedata.export import Export
from scenedata.tables import SceneTables


@dataclass(frozen=True)
class Input:
    """Frames, the part of the model that suits them, and (classes,) labels as the input spells them."""

    frames: Frames
    domain: Domain
    labels: np.ndarray


def read_dataset(model: Model, export: Export, dataset: str) -> Input:
    """One dataset of an export."""
    vocabulary, sightings = model.vocabulary, export_sightings(export, [dataset])
    spelled = own_labels(export, [dataset])
    kinds = dict(zip(export.classes["iri"], export.classes["kind"], strict=True))
    things = [iri for iri in sightings.names if kinds.get(iri) in PREDICTED_KINDS]
    # A class minted in another store has another IRI, and is known by its label.
    classes = {
        iri: iri if vocabulary.column_of(iri) >= 0 else vocabulary.class_of(spelled[iri]) for iri in things
    }
    by_label = vocabulary.resolve({spelled[iri]: classes[iri] for iri in things})
    vocabulary.require_known(by_label)
    columns = {iri: vocabulary.column_of(classes.get(iri, iri)) for iri in sightings.names}
    listed = set(export.labels.loc[export.labels["dataset"] == dataset, "class"])
    own = {iri: spelled[iri] for iri in listed} | {classes[iri]: spelled[iri] for iri in things}
    return _input(model, sightings, dataset, columns, own)


def read_table(model: Model, tables: SceneTables) -> Input:
    """A table, as its reader gave it."""
    sightings = table_sightings(tables, "table")
    classes = {label: model.vocabulary.class_of(label) for label in sightings.names}
    columns = model.vocabulary.resolve(classes)
    model.vocabulary.require_known(columns)
    return _input(model, sightings, None, columns, {iri: label for label, iri in reversed(classes.items())})


def _input(
    model: Model, sightings: Sightings, dataset: str | None, columns: dict[str, int], labels: dict[str, str]
) -> Input:
    frames = sightings.to_frames(model.vocabulary, columns)
    return Input(frames, model.domain_for(dataset, columns.values()), model.vocabulary.spelled(labels))
