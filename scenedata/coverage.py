"""Which classes a dataset can speak of: those whose absence from a frame means that they were not there.

Searches read the statement from RDF (``kg.search.coverage``), and learners from an export. Both decide here.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ontology.spellings import NAMESPACES, fold, label_table
from scenedata.names import DSO

USER_TABLE = "table"
"""The ``Source.vocabulary`` of a user's table, whose labels follow no format."""

Layer = Literal["objects", "scenery", "attributes", "weather", "light", "indoor"]
"""Classes that a source records together or not at all, as it may ship boxes without their attributes."""

# A later root overwrites an earlier one that it lies under.
_ROOTS: dict[str, Layer] = {
    "Object": "objects",
    "Scenery": "scenery",
    "Event": "attributes",
    "Condition": "weather",
    "LightCondition": "light",
}


class Layers:
    """The layer of each object and event class. ``under`` gives a class with all its subclasses."""

    def __init__(self, under: Callable[[str], set[str]]) -> None:
        self.under = under
        self.of: dict[str, Layer] = {}
        for root, layer in _ROOTS.items():
            self.of |= dict.fromkeys(under(DSO + root), layer)
        self.of |= {iri: "indoor" for iri in self.of if iri.startswith(NAMESPACES["ssg"])}

    def among(self, classes: Iterable[str]) -> frozenset[Layer]:
        """The layers that ``classes`` show to be recorded. An event of the user's own shows none."""
        found = ((iri, self.of[iri]) for iri in classes if iri in self.of)
        return frozenset(
            layer for iri, layer in found if iri.startswith(DSO) or layer in ("objects", "indoor")
        )


@dataclass(frozen=True)
class Statement:
    """What the sequences that came from one format say about their labels."""

    listed: frozenset[str]
    """The classes that the format has a label for, whether or not they occur."""
    held: frozenset[str]
    """The classes that occur, those that the user's rules derive included."""
    is_user_table: bool = False

    def spoken(self, layers: Layers, recorded: Collection[Layer]) -> set[str]:
        """The classes that a sequence can speak of, given the layers that were ``recorded`` for it.

        A user's table has no list, so it speaks of every class in those layers. The exception is a class
        that a wider label may hide: among rows of Pedestrian there may be a Child.
        """
        if self.is_user_table:
            recorded = {*recorded, *(("objects", "scenery") if recorded else ())}
            hidden = {iri for wider in self.held for iri in layers.under(wider)}
            return {iri for iri, layer in layers.of.items() if layer in recorded} - hidden | self.held
        spoken = {iri for iri in self.listed if layers.of.get(iri) in recorded}
        if {DSO + "WithRider", DSO + "Bicycle"} <= spoken:  # a load turns the two into Cycling
            spoken.add(DSO + "Cycling")
        return spoken | (self.held - self.listed - {DSO + "Cycling"} if "objects" in recorded else set())


def listed_labels(
    vocabulary: str, scored: Collection[str] | None = None, remapped: Iterable[str] = ()
) -> Mapping[str, str]:
    """A format's labels with their class IRIs, less those that the user's label map has ``remapped``.

    For detections, ``scored`` has the labels that their benchmark fixes. If it fixes none, as KITTI's
    does not, a detector is not bound to report any class, so none is listed.
    """
    table, changed = label_table(vocabulary), set(map(fold, remapped))
    if scored is not None:
        # In nuScenes' results an attribute's label has a dot, as in vehicle.moving.
        table = {label: iri for label, iri in table.items() if label in scored or (scored and "." in label)}
    return {label: iri for label, iri in table.items() if fold(label) not in changed}
