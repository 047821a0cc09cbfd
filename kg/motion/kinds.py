"""Which classes move in which way."""

from collections.abc import Mapping

from kg.store.classes import superclasses
from ontology import EntityClass
from scenedata.motion.kinds import Kind
from scenedata.names import DSO

# The first that a class falls under decides, so the kinds of cycle come before Vehicle and Human.
_KINDS = {
    **dict.fromkeys(["Bicycle", "Motorcycle", "PersonalMobilityDevice", "Rider"], Kind.CYCLIST),
    **{"Vehicle": Kind.VEHICLE, "Human": Kind.PERSON, "Animal": Kind.ANIMAL, "RoadsideObject": Kind.FIXED},
}


def kinds_by_label(labels: Mapping[str, str], classes: Mapping[str, EntityClass]) -> dict[str, Kind]:
    """The kind of each label, from its class IRI in ``labels``."""
    above = {label: superclasses(iri, classes) for label, iri in labels.items()}
    return {
        label: next((kind for name, kind in _KINDS.items() if DSO + name in above[label]), Kind.OTHER)
        for label in labels
    }
