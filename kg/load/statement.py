"""The triples in which a dataset states what it can speak of. :mod:`kg.search.coverage` reads them."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from kg.store import terms
from scenedata.coverage import USER_TABLE, listed_labels
from scenedata.tables import Source


def stated(
    dataset: str,
    source: Source,
    classes: Mapping[str, str],
    occurring: Collection[str],
    *,
    is_detector: bool,
    boxes: bool,
) -> pa.Table:
    """The statement on the node ``dataset``. ``classes`` has the IRI for each label, ``occurring`` or not."""
    labels = [*listed_labels(source.vocabulary, source.scoring_range_m if is_detector else None)]
    if is_detector or source.vocabulary != USER_TABLE:
        labels += occurring
    properties = {
        "dso:labelFormat": terms.texts([source.vocabulary]),
        "dso:labelsClass": terms.iris(sorted({classes[label] for label in labels})),
        "dso:hasBoxes": terms.booleans([boxes]),
    }
    return terms.describe(terms.iri(dataset), properties)


def appended(dataset: str, first: Source, added: Source, sequences: Sequence[str]) -> pa.Table:
    """The statement on ``sequences`` that came from a user's table, in a dataset of another format."""
    if added.vocabulary != USER_TABLE or first.vocabulary == USER_TABLE:
        return terms.concat([])
    nodes = terms.join(f"<{dataset}/sequence/", terms.segments(sequences), ">")
    return terms.describe(nodes, {"dso:labelFormat": f'"{USER_TABLE}"'})
