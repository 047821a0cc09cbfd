"""From a source's labels to classes."""

import csv
import re
import unicodedata
from functools import cache

from ontology.classes import FOLDER, NAMESPACES, entity_classes

_KIND_ORDER = ("object", "condition", "event", "map_feature")


def vocabularies() -> list[str]:
    """The names of the label tables."""
    return sorted(path.stem for path in FOLDER.glob("labels/*.csv"))


def label_table(vocabulary: str) -> dict[str, str]:
    """A dataset's labels, spelled as it spells them, with their class IRIs. Empty if it has no table."""
    if vocabulary not in vocabularies():
        return {}
    with (FOLDER / "labels" / f"{vocabulary}.csv").open(encoding="utf-8", newline="") as lines:
        rows = [(row["label"], *row["class"].split(":")) for row in csv.DictReader(lines)]
    return {label: NAMESPACES[prefix] + name for label, prefix, name in rows}


def fold(label: str) -> str:
    """Drop what does not change a label's meaning: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", label).casefold())


@cache
def known_labels(indoor: bool = False) -> dict[str, str]:
    """The class IRI for every folded class name, ``rdfs:label`` and dataset label. Do not change it.

    Where one spelling has several meanings, driving classes win over indoor ones (the reverse if
    ``indoor``), and objects over conditions, events and map features. After that a class's name wins
    over its label, and that over the datasets' labels, taken in the order of :func:`vocabularies`.
    """
    classes = entity_classes()
    spellings = [(each.name, each.iri) for each in classes.values()]
    spellings += [(each.label, each.iri) for each in classes.values()]
    spellings += [row for vocabulary in vocabularies() for row in label_table(vocabulary).items()]
    home = NAMESPACES["ssg" if indoor else "dso"]
    spellings.sort(key=lambda row: (not row[1].startswith(home), _KIND_ORDER.index(classes[row[1]].kind)))
    known: dict[str, str] = {}
    for spelling, iri in spellings:
        known.setdefault(fold(spelling), iri)
    return known
