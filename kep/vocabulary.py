"""The classes that a model knows, and the way to them from any input's labels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scenedata.errors import UserError, suggestion
from scenedata.report import log

PREDICTED_KINDS = ("object", "event")
_MAX_LABELS_NAMED = 10


@dataclass(frozen=True)
class Column:
    """One class of the training data."""

    iri: str
    kind: str
    label: str
    """As the training data spells it."""
    frames: int


@dataclass(frozen=True)
class Vocabulary:
    """A model's classes in column order, with the hierarchy and spellings that lead to them."""

    columns: list[Column]
    parents: dict[str, list[str]]
    spellings: dict[str, str]
    """Class IRIs by label. Where two labels differ only in case or punctuation, the earlier wins."""

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def iris(self) -> np.ndarray:
        """(classes,) IRIs."""
        return np.array([column.iri for column in self.columns], dtype=object)

    @cached_property
    def labels(self) -> np.ndarray:
        """(classes,) labels."""
        return np.array([column.label for column in self.columns], dtype=object)

    def spelled(self, labels: Mapping[str, str]) -> np.ndarray:
        """(classes,) labels: an input's own, given by class IRI, and otherwise the training data's."""
        return np.array([labels.get(column.iri, column.label) for column in self.columns], dtype=object)

    def of_kind(self, *kinds: str) -> np.ndarray:
        """(classes,) whether each is of one of ``kinds``."""
        return np.array([column.kind in kinds for column in self.columns], dtype=bool)

    def class_of(self, label: str) -> str:
        """The IRI that a label names; a label that names none is returned as it is."""
        return self.spellings.get(label) or self._loose_spellings.get(_loose(label), label)

    def column_of(self, iri: str) -> int:
        """The column of a class, else of its nearest wider one, else of its commonest finer one, or -1."""
        for wider in lineage(iri, self.parents):
            if wider in self._exact:
                return self._exact[wider]
        return self._commonest_finer.get(iri, -1)

    def resolve(self, classes: Mapping[str, str]) -> dict[str, int]:
        """Columns by label, from class IRIs by label. Reports what is unknown (-1) or only related."""
        columns = {label: self.column_of(iri) for label, iri in classes.items()}
        unknown = [label for label, column in columns.items() if column < 0]
        for label in unknown[:_MAX_LABELS_NAMED]:
            log.warning(
                "Ignoring %r, which the model has not seen.%s", label, suggestion(label, self._usable)
            )
        if len(unknown) > _MAX_LABELS_NAMED:
            log.warning("Ignoring %d more unknown labels.", len(unknown) - _MAX_LABELS_NAMED)
        for label, column in columns.items():
            if column >= 0 and self.iris[column] != classes[label]:
                log.info("Reading %r as %r, the model's nearest class.", label, self.labels[column])
        return columns

    def require_known(self, columns: Mapping[str, int]) -> None:
        """Refuse an input that has labels, none of which is known."""
        if columns and max(columns.values()) < 0:
            first = next(iter(columns))
            raise UserError(
                f"The model knows none of the labels, such as {first!r}.{suggestion(first, self._usable)} "
                f"It knows: {listing(self.labels, 30)}."
            )

    @cached_property
    def _usable(self) -> list[str]:
        # Reversed, since of spellings that differ only in case `suggestion` keeps the last.
        return [label for label, iri in reversed(self.spellings.items()) if self.column_of(iri) >= 0]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {iri: column for column, iri in enumerate(self.iris)}

    @cached_property
    def _loose_spellings(self) -> dict[str, str]:
        return {_loose(label): iri for label, iri in reversed(self.spellings.items())}

    @cached_property
    def _commonest_finer(self) -> dict[str, int]:
        rarest_first = sorted(range(len(self)), key=lambda column: self.columns[column].frames)
        return {
            wider: column for column in rarest_first for wider in lineage(self.iris[column], self.parents)
        }


def lineage(iri: str, parents: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """Yield a class and then its wider classes, nearest first."""
    found = [iri]
    for each in found:
        yield each
        found += [parent for parent in parents.get(each, ()) if parent not in found]


def listing(names: Iterable[str], most: int = _MAX_LABELS_NAMED) -> str:
    """Join names for a message, counting those past ``most``."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def _loose(label: str) -> str:
    return "".join(filter(str.isalnum, label.casefold())) or label
