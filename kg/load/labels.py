"""Choosing a class for each label of a source, and minting a new class for an unknown one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

import ontology
from kg.store import terms
from kg.store.classes import class_resolver, known_classes, minted_prefix
from kg.store.state import State
from ontology.spellings import fold
from scenedata.labels import LabelResolver
from scenedata.names import DSO, HAS_PARTICIPANT, local_name
from scenedata.options import option
from scenedata.report import listing, log
from scenedata.tables import SceneTables, Source, row_of


@dataclass(frozen=True)
class Labelling:
    """The classes of a source: ``classes`` has IRIs by label, and ``minted`` new classes' labels by IRI."""

    classes: dict[str, str]
    minted: dict[str, str]


def choose_classes(
    state: State,
    source: Source,
    labels: Mapping[str, int],
    label_map: Mapping[str, str],
    settled: Mapping[str, str] | None = None,
    *,
    held: Collection[str] = (),
) -> Labelling:
    """Resolve labels by the user's map, the dataset's table, then any known spelling; else mint a class.

    ``labels`` has the times that each occurs. ``settled`` has the classes of a dataset's earlier labels.
    The map may also name the labels ``held`` by the dataset's appended sequences.
    """
    known = known_classes(state)
    prefix = minted_prefix(state)
    minted = {each.label.casefold(): each for each in known.values() if each.iri.startswith(prefix)}
    any_class = class_resolver(known.values(), indoor=source.indoor)
    mapped = {label: any_class.require(name, map(local_name, known)) for label, name in label_map.items()}
    by_user = LabelResolver(dict(reversed(mapped.items())))  # of entries spelled alike, the last wins
    declared = [each for each in known.values() if not each.iri.startswith(prefix)]
    by_name = class_resolver(declared, indoor=source.indoor)
    own_table = ontology.label_table(source.vocabulary)

    classes: dict[str, str] = {}
    for label in sorted(labels, key=lambda label: (-labels[label], label)):  # the commonest spelling mints
        found = by_user.get(label) or own_table.get(label) or by_name.get(label)
        if found is None:
            new = ontology.EntityClass(prefix + terms.segment(label), label, (), "object")
            found = minted.setdefault(label.casefold(), new).iri
        classes[label] = found

    given = set(classes.values())
    used = {each.iri: each.label for each in minted.values() if each.iri in given}
    if used:
        names = listing(map(repr, sorted(used.values())))
        log.warning("New classes for unknown labels (%s can map them): %s", option("label_map"), names)
    met = set(map(fold, [*classes, *(settled or ()), *held]))
    if unused := [label for label in mapped if fold(label) not in met]:
        log.warning(
            "Labels of the label map that are not in the data: %s", listing(map(repr, sorted(unused)))
        )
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
