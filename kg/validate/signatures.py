"""Node signatures, which group the nodes that no SHACL shape can tell apart.

pySHACL takes about a millisecond a node, and a dataset has millions, but only a few dozen signatures.
A node's signature is its classes and, for each property, how many values it has and of what kinds.
A value's kind is its classes, or its datatype and its place among the bounds that the shapes name.
If one node conforms, so do all with its signature.
"""

import numpy as np
import pandas as pd

from kg.validate.shapes import Shapes
from scenedata.names import GEO, XSD

_INTEGER = r"-?[0-9]{1,15}"
_NUMBERS = {f"^^<{XSD}integer>": _INTEGER, f"^^<{XSD}double>": _INTEGER + r"(\.[0-9]+)?"}
_ALWAYS_WELL_FORMED = ("", f"^^<{GEO}wktLiteral>")
_DATE_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?"


def signatures(triples: pd.DataFrame, classes: pd.Series, shapes: Shapes) -> pd.Series:
    """A number for each subject's signature, by subject.

    ``triples`` has distinct rows of categorical ``s``, ``p`` and ``o``. ``classes`` gives, by node, the
    shapes' classes that it belongs to, joined by spaces.
    """
    subjects, objects = (triples[end].cat.categories for end in "so")
    kinds = pd.factorize(_kinds(pd.Series(objects), classes, shapes))[0]
    codes = pd.DataFrame({end: triples[end].cat.codes for end in "sp"})
    codes["kind"] = kinds[triples["o"].cat.codes]
    codes["count"] = codes.groupby(["s", "p"])["kind"].transform("size").clip(upper=shapes.largest_count + 1)
    codes = codes[triples["p"].isin(shapes.predicates)].drop_duplicates()
    # A sum of hashes does not depend on the order of a node's triples.
    signature = pd.util.hash_array(classes.reindex(subjects, fill_value="").to_numpy(object))
    hashes = pd.util.hash_pandas_object(codes.drop(columns="s"), index=False)
    np.add.at(signature, codes["s"], hashes.to_numpy())
    return pd.Series(signature, index=subjects)


def _kinds(values: pd.Series, classes: pd.Series, shapes: Shapes) -> pd.Series:
    """A text for each value's kind. A literal that may be ill-formed is a kind of its own."""
    is_literal = values.str.startswith('"')
    literals = values[is_literal]
    datatype = literals.str.replace('^".*"', "", regex=True)
    lexical = literals.str.replace('"[^"]*$', "", regex=True).str[1:]

    kinds = values.copy()
    nodes = values[~is_literal]
    kinds[nodes.index] = nodes.str[0] + classes.reindex(nodes, fill_value="").array
    times = lexical[(datatype == f"^^<{XSD}dateTime>") & lexical.str.fullmatch(_DATE_TIME)]
    real_times = times.index[pd.to_datetime(times, format="ISO8601", utc=True, errors="coerce").notna()]
    plain = literals.index[datatype.isin(_ALWAYS_WELL_FORMED)].union(real_times)
    kinds[plain] = datatype[plain]
    for suffix, pattern in _NUMBERS.items():
        numbers = lexical[(datatype == suffix) & lexical.str.fullmatch(pattern)].astype("float64[pyarrow]")
        bounds, floats = shapes.bounds, numbers.to_numpy(float)
        place = np.searchsorted(bounds, floats, "left") + np.searchsorted(bounds, floats, "right")
        kinds[numbers.index] = pd.Series(place, index=numbers.index).astype("str") + suffix
    return kinds.mask(values.isin(shapes.constants), values)
