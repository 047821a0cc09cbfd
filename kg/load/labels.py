"""Giving each of a source's labels a class."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

import ontology
from kg.store import terms
from kg.store.classes import find_class, known_classes, spellings
from kg.store.state import State
from ontology.spellings import fold
from scenedata.names import DSO, HAS_PARTICIPANT
from scenedata.report import log
from scenedata.tables import SceneTables, Source, row_of

_LISTED_LABELS = 10


@dataclass(frozen=True)
class Labelling:
    """Class IRIs by label, and the label of each minted class by its IRI."""

    classes: dict[str, str]
    minted: dict[str, str]


def choose_classes(
    state: State,
    source: Source,
    labels: Mapping[str, int],
    label_map: Mapping[str, str],
    settled: Mapping[str, str] | None = None,
) -> Labelling:
    """Resolve labels by the user's map, the dataset's table, then any known spelling; else mint a class.

    ``labels`` has the times that each occurs. ``settled`` has the classes of a dataset's earlier labels.
    """
    known = known_classes(state)
    minted_prefix = f"{state.manifest.base}class/"
    minted = {each.label.casefold(): each for each in known.values() if each.iri.startswith(minted_prefix)}
    declared = {iri: each for iri, each in known.items() if not iri.startswith(minted_prefix)}
    spelled = spellings(declared, indoor=source.indoor)
    mapped = {label: find_class(name, known, indoor=source.indoor) for label, name in label_map.items()}
    mapped_folded = {fold(label): iri for label, iri in mapped.items()}
    own_table = ontology.label_table(source.vocabulary)

    classes: dict[str, str] = {}
    for label in sorted(labels, key=lambda label: (-labels[label], label)):  # the commonest spelling mints
        folded = fold(label)
        found = mapped.get(label) or mapped_folded.get(folded) or own_table.get(label) or spelled.get(folded)
        if found is None:
            new = ontology.EntityClass(minted_prefix + terms.segment(label), label, (), "object")
            found = minted.setdefault(label.casefold(), new).iri
        classes[label] = found

    given = set(classes.values())
    used = {each.iri: each.label for each in minted.values() if each.iri in given}
    if used:
        log.warning(
            "New classes for unknown labels (--label-map can map them): %s", _listing(list(used.values()))
        )
    met = set(map(fold, [*classes, *(settled or ())]))
    if unused := [label for label in mapped if fold(label) not in met]:
        log.warning("Labels of the label map that are not in the data: %s", _listing(unused))
    return Labelling(own_table | mapped | classes | dict(settled or {}), used)


def entity_classes(tables: SceneTables, labelling: Labelling) -> pd.Series:
    """The class of each entity. A rider on a bicycle is ``dso:Cycling``, which no label says."""
    entities = tables.entities
    classes = entities["label"].map(labelling.classes).astype("str")
    taking_part = tables.relations[tables.relations["predicate"] == HAS_PARTICIPANT]
    event, participant = (
        row_of(taking_part.rename(columns={end: "entity"}), entities, ["sequence", "entity"])
        for end in ("subject", "object")
    )
    is_rider, is_bicycle = ((classes == DSO + name).to_numpy() for name in ("WithRider", "Bicycle"))
    cycling = np.isin(np.arange(len(entities)), event[is_rider[event] & is_bicycle[participant]])
    return classes.mask(cycling, DSO + "Cycling")


def _listing(labels: list[str]) -> str:
    more = f" and {len(labels) - _LISTED_LABELS:,} more" if len(labels) > _LISTED_LABELS else ""
    return ", ".join(map(repr, sorted(labels)[:_LISTED_LABELS])) + more
