"""The indoor class of each label that a user gave to an object of a scan."""

import csv
from collections.abc import Collection, Mapping
from pathlib import Path

from ontology.spellings import fold, label_table
from scenedata.errors import UserError, suggestion
from scenedata.labels import LabelResolver
from scenedata.names import local_name
from scenedata.omissions import warn_of
from scenedata.options import option

SYNONYMS = Path(__file__).with_name("synonyms.csv")


def classes_of(
    labels: Collection[str], label_map: Mapping[str, str], also: Mapping[str, str]
) -> dict[str, str]:
    """The class IRI of each of ``labels`` that has one. ``also`` holds further classes' labels, by IRI.

    ``label_map`` goes first, then 3DSSG's labels, the classes' names and everyday synonyms. Letter case,
    spaces, a plural ending and a trailing number (``Chair_2``) do not matter.
    """
    official = {label: iri for iri, label in also.items()} | label_table("3dssg")
    with SYNONYMS.open(encoding="utf-8", newline="") as lines:
        synonyms = {row["label"]: official[row["class"]] for row in csv.DictReader(lines)}
    tables = official, {local_name(iri): iri for iri in official.values()}, synonyms
    known = LabelResolver(*tables)
    mapped = {}
    for label, name in label_map.items():
        if (iri := known.get(name)) is None:
            nearest = suggestion(name, official)
            raise UserError(f"{option('label_map')}: {name!r} is not an indoor class.{nearest}")
        mapped[fold(label)] = iri
    resolver = LabelResolver(mapped, *tables)
    forms = {label: _forms(label) for label in labels if label}
    unused = mapped.keys() - set().union(*forms.values())
    warn_of("Labels of the label map that the scan lacks", sorted(unused))
    found = {label: next(filter(None, map(resolver.get, each)), None) for label, each in forms.items()}
    return {label: iri for label, iri in found.items() if iri}


def _forms(label: str) -> list[str]:
    """A label's spellings to try, in order: folded, without a trailing number, and as a singular."""
    bare = fold(label).rstrip(".#0123456789")
    return [fold(label), bare, bare.removesuffix("s"), bare.removesuffix("es")]
