"""From a label, as a dataset or a user spells it, to a class."""

from collections.abc import Iterable, Mapping

from ontology.spellings import fold
from scenedata.errors import UserError, suggestion
from scenedata.names import expand, local_name


class LabelResolver:
    """Finds the class that a label stands for, in tables of class IRIs by spelling.

    An earlier table wins over a later one. Within a table, the exact spelling wins over one that is equal
    only after :func:`fold`, and of several such the first. A class's IRI or ``dso:Car`` form names it too.
    """

    def __init__(self, *tables: Mapping[str, str]) -> None:
        self._tables = [(table, {fold(k): table[k] for k in reversed(list(table))}) for table in tables]
        self._iris = {iri for table in tables for iri in table.values()}

    def get(self, label: str) -> str | None:
        """The IRI of the label's class, or None."""
        folded = fold(label)
        for exact, by_folded in self._tables:
            if iri := exact.get(label) or by_folded.get(folded):
                return iri
        return expand(label) if expand(label) in self._iris else None

    def require(self, label: str, suggest: Iterable[str] = ()) -> str:
        """The IRI of the label's class, or an error with the nearest of ``suggest`` or of all names."""
        if iri := self.get(label):
            return iri
        names = list(suggest) or [name for exact, _ in self._tables for name in exact][::-1]
        raise UserError(f"Unknown class {label!r}.{suggestion(local_name(expand(label)), names)}")
