"""Every spelling by which a label can name one of the ontology's classes."""

from functools import cache

from ontology.classes import entity_classes
from ontology.spellings import NAMESPACES, fold, label_table, vocabularies

_KIND_ORDER = ("object", "condition", "event", "map_feature")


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
