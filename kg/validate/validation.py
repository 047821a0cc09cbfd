"""Running every check on a store, and collecting the violations in one table."""

from collections.abc import Sequence

import pandas as pd

from kg.store.local import Store
from kg.store.state import Snapshot
from kg.validate.batches import batches, chosen_graphs
from kg.validate.reasoning import check_java, contradictions
from kg.validate.shacl import ShaclChecker
from kg.validate.shapes import Violation
from scenedata.errors import UserError
from scenedata.options import option
from scenedata.report import log, progress


def validate(
    store: Store, datasets: Sequence[str] = (), *, everything: bool = False, reason: bool = False
) -> pd.DataFrame:
    """One row per violation, with ``dataset``, ``node``, ``property``, ``value`` and ``problem``.

    ``datasets`` names datasets, RDF files or runs; by default all are checked. Only an evenly spread sample
    of each is checked, unless ``everything``. ``reason`` also runs an OWL reasoner, which needs Java, over
    the ontology and every loaded RDF file.
    """
    if reason:
        check_java()

    def check(snapshot: Snapshot) -> pd.DataFrame:
        # A node that several graphs describe is reported once, under the last of them.
        found: dict[Violation, str] = {}
        checker = ShaclChecker(snapshot.index)
        for graph in chosen_graphs(snapshot.manifest, datasets):
            if not graph.indexed:
                raise UserError(f"Cannot validate {graph.name}: it was loaded with {option('index', False)}.")
            scope, readers = batches(snapshot, graph, everything=everything)
            with progress(f"Checking {graph.name} ({scope})", len(readers)) as advance:
                for read in readers:
                    found |= dict.fromkeys(checker.violations(read()), graph.name)
                    advance(1)
        if reason:
            log.info("Reasoning over the ontology and its additions...")
            additions = " + ".join(graph.name for graph in snapshot.manifest.of_kind("rdf")) or "ontology"
            found |= dict.fromkeys(contradictions(snapshot), additions)
        rows = sorted((name, *violation) for violation, name in found.items())
        return pd.DataFrame(rows, columns=["dataset", *Violation._fields], dtype="str")

    return store.read(check)
