"""The triples of a map graph that belong to no one sequence: elements, features, sites and addresses."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from kg.store import record, terms
from kg.store.manifest import Graph
from kg.store.state import State

_FROM_FRAMES = ("dso:nearElement", "dso:onRoad", "dso:atSite", "dso:includes", "dso:hasLocation")
_FROM_SITES = ("dso:insideBoundary", "dso:geocodedAs")


def shared_facts(
    state: State, graph: Graph, sequences: Collection[int], predicates: Collection[str] | None = None
) -> pa.Table:
    """The shared triples about what the frames of ``sequences`` link to, copied for each such sequence.

    A user's rule runs on one sequence at a time, and would not see them otherwise.
    """

    def scan(names: Collection[str] | None, rows: Collection[int]) -> pa.Table:
        return terms.concat(record.scan(state, [graph], ["core", "detail"], p=names, sequence=rows))

    def about(reached: pa.Table, names: Collection[str] | None) -> pa.Table:
        subjects = reached.group_by(["o", "sequence"]).aggregate([]).rename_columns({"o": "s"})
        triples = scan(names, [terms.NO_SEQUENCE]).drop_columns("sequence")
        triples = triples.filter(pc.is_in(triples["s"], value_set=subjects["s"]))
        return triples.join(subjects, "s", join_type="inner").select(terms.SCHEMA.names)

    reached = scan(list(map(terms.iri, _FROM_FRAMES)), sequences)
    reached = terms.concat([reached, about(reached, list(map(terms.iri, _FROM_SITES)))])
    return about(reached, predicates).sort_by([("sequence", "ascending"), *terms.BY_PREDICATE])
