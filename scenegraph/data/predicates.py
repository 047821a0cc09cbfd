"""What the indoor ontology says of the 26 predicates, by their place in ``PREDICATES``.

Reading the ontology takes pyoxigraph, which learners do without; a test checks that this file agrees with it.
"""

import numpy as np

from scenedata.indoor import PREDICATE_LABELS

PLACE = {label: place for place, label in enumerate(PREDICATE_LABELS)}
OPPOSITES = (
    ("left", "right"),
    ("front", "behind"),
    ("bigger than", "smaller than"),
    ("higher than", "lower than"),
)
_BOTH_WAYS = ("close by", "same symmetry as", "same as")
_INVERSES = dict(OPPOSITES) | {b: a for a, b in OPPOSITES} | {label: label for label in _BOTH_WAYS}

SYMMETRIC = np.isin(PREDICATE_LABELS, _BOTH_WAYS)
HAS_INVERSE = np.isin(PREDICATE_LABELS, list(_INVERSES))
INVERSE = np.array([PLACE[_INVERSES.get(label, label)] for label in PREDICATE_LABELS])
"""(26,): what holds of (b, a) when a predicate holds of (a, b); only where ``HAS_INVERSE``."""
SUPPORT = ~HAS_INVERSE & (np.array(PREDICATE_LABELS) != "inside")
"""(26,) bool: the subject rests on, is fixed to or belongs to the object."""


def reversed_rows(pairs: np.ndarray) -> np.ndarray:
    """(m,): the row of (b, a) for each (a, b) of sorted (m, 2) ``pairs``, which must hold both."""
    return np.lexsort(pairs.T)
