"""From the names that people give to things in a room to the 160 classes."""

import csv
from collections.abc import Collection, Mapping
from pathlib import Path

from ontology.spellings import fold, label_table
from scenedata.errors import UserError, suggestion
from scenedata.names import expand, local_name
from scenedata.readers.ssg3d.files import report

SYNONYMS = Path(__file__).with_name("synonyms.csv")


def classes_of(
    labels: Collection[str], label_map: Mapping[str, str], also: Mapping[str, str]
) -> dict[str, str]:
    """The class IRI of each of ``labels`` that has one. ``also`` holds more labels, by class IRI.

    ``label_map`` goes first. Case, spaces, a plural and a trailing number (``Chair_2``) do not matter.
    """
    official = {label: iri for iri, label in also.items()} | label_table("3dssg")
    with SYNONYMS.open(encoding="utf-8", newline="") as lines:
        known = {fold(row["label"]): official[row["class"]] for row in csv.DictReader(lines)}
    known |= {fold(local_name(iri)): iri for iri in official.values()}
    known |= {fold(label): iri for label, iri in official.items()}
    mapped = {}
    for label, name in label_map.items():
        found = expand(name) if expand(name) in known.values() else known.get(fold(name))
        if found is None:
            raise UserError(f"--label-map: {name!r} is not an indoor class.{suggestion(name, official)}")
        mapped[fold(label)] = found
    known |= mapped
    spelled = {label: _spellings(label) for label in labels if label}
    report(
        "Labels of the label map that the scan lacks", sorted(mapped.keys() - set().union(*spelled.values()))
    )
    classes = {
        label: known[hits[0]]
        for label, forms in spelled.items()
        if (hits := [f for f in forms if f in known])
    }
    return classes


def _spellings(label: str) -> list[str]:
    bare = fold(label).rstrip(".#0123456789")
    return [fold(label), bare, bare.removesuffix("s"), bare.removesuffix("es")]
