"""Adding a rule of the user's to a store."""

from pathlib import Path

from kg.enrich import user_rules
from kg.load.rdf_graphs import refresh_ontology
from kg.sparql.query import read_query
from kg.store.local import Store
from scenedata.report import log
from scenekg.api.stores import writing


def add_rule(store: Store, file: Path, *, replace: bool) -> str:
    """Keep and run the rule in ``file``, and return its name."""
    text = read_query(file)
    with writing(store, create=True) as change:
        done = user_rules.add_rule(change, file, text, replace=replace)
        refresh_ontology(change)
    derived = sum(each.triples for each in change.manifest.of_kind("user-rules", "osm-rules"))
    log.info("%s the rule %s. Your rules now give %s triples.", done, file.stem, f"{derived:,}")
    return file.stem
