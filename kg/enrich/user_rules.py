"""A user's own CONSTRUCT rules: kept in the manifest, and run on one sequence at a time."""

import re
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from kg.enrich.shared_facts import shared_facts
from kg.sparql import rules
from kg.sparql.query import blanked, check_query
from kg.sparql.rules import Rule
from kg.store import record, terms
from kg.store.change import Change
from kg.store.losses import Consent, Loss
from kg.store.manifest import Graph
from kg.store.state import State
from scenedata.errors import UserError, unknown
from scenedata.names import PREFIXES
from scenedata.options import option
from scenedata.report import progress

# What a rule sees of loaded RDF: the terms that extend the ontology.
_SCHEMA_PREDICATES = ("rdfs:subClassOf", "rdfs:subPropertyOf", "owl:equivalentClass", "owl:inverseOf")
_CORE_INPUTS = ("dso:includes", "dso:includesType", "rdf:type")
_INPUT_KINDS = ("dataset", "rules", "motion", "osm")
_TRIPLES_PER_GROUP = 1_000_000


def add_rule(change: Change, file: Path, text: str, *, replace: bool) -> str:
    """Keep the rule in ``file``, which :func:`refresh` runs. Returns what was done, in a word for a message.

    It takes ``replace`` to overwrite another rule of that name, unless that came from the same file.
    """
    name, origin, manifest = file.stem, str(file.resolve()), change.manifest
    check_query(text)
    compile_rule(name, text)
    old = manifest.rules.get(name)
    if old is not None and old != text:
        if (old_origin := manifest.rule_files.get(name)) == origin:
            change.asked_to_remove(name)
        else:
            loss = Loss(name, f"the rule from {old_origin}" if old_origin else "the rule of that name")
            advice = f"Rename the file to keep both, or overwrite that rule with {option('replace', True)}."
            change.give_up(f"Adding {file}", [loss], Consent(replace, advice))
    change.manifest = msgspec.structs.replace(
        manifest, rules=manifest.rules | {name: text}, rule_files=manifest.rule_files | {name: origin}
    )
    return "Added" if old is None else "Kept" if old == text else "Replaced"


def remove_rule(change: Change, name: str) -> None:
    """Forget a rule. :func:`refresh` takes its triples out."""
    manifest = change.manifest
    if name not in manifest.rules:
        raise unknown("rule", name, manifest.rules)
    change.asked_to_remove(name)
    texts, files = (
        {k: v for k, v in each.items() if k != name} for each in (manifest.rules, manifest.rule_files)
    )
    change.manifest = msgspec.structs.replace(manifest, rules=texts, rule_files=files)


def compile_rule(name: str, text: str) -> Rule:
    """Check that ``text`` is a CONSTRUCT rule, and find the predicates that it reads."""
    from rdflib import Variable
    from rdflib.plugins.sparql import algebra, prepareQuery

    code = blanked(text)
    form = re.search(r"(?<![\w:])(CONSTRUCT|SELECT|ASK|DESCRIBE)(?![\w:])", code, re.IGNORECASE)
    if form is None or form[1].upper() != "CONSTRUCT":
        raise UserError(f"The rule {name!r} must be a CONSTRUCT query.")
    paths: list[Any] = []

    def collect(node: Any) -> None:
        if isinstance(node, dict) and "triples" in node:
            paths.extend(path for row in node["triples"] for path in row[1::3])

    try:
        algebra.traverse(prepareQuery(text, initNs=PREFIXES).algebra["p"], visitPre=collect)
        spelled = " ".join(path.n3() for path in paths)
    except Exception:  # rdflib raises bare exceptions at Oxigraph's extensions, such as LATERAL
        return Rule(name, text, None)
    if "!" in spelled or any(isinstance(path, Variable) for path in paths):
        return Rule(name, text, None)
    return Rule(name, text, frozenset(re.findall("<[^>]*>", spelled)))


def refresh(change: Change) -> None:
    """Bring every dataset's rule output up to date with the rules, its data and the ontology."""
    compiled = [compile_rule(name, text) for name, text in change.manifest.rules.items()]
    for dataset in change.manifest.of_kind("dataset"):
        family = {each.kind: each for each in change.manifest.family(dataset.name)}
        inputs = [family[kind] for kind in _INPUT_KINDS if kind in family]
        # `basis` covers every input but the dataset itself, so appending keeps the earlier sequences' output.
        others = [each for each in inputs if each.kind == "osm"] + change.manifest.of_kind("ontology", "rdf")
        motion = [change.manifest.thresholds.get(dataset.name)] if "motion" in family else []
        basis = record.checksum_of([change.manifest.rules, [each.checksum for each in others], *motion])
        name = f"{dataset.name}/user-rules"
        old = change.manifest.graphs.get(name)
        if old is None or old.details["basis"] != basis:
            change.remove(name)
        elif old.details["sequences"] == dataset.details["sequences"]:
            continue
        if compiled:
            _write_output(change, compiled, inputs, basis)


def _write_output(change: Change, compiled: list[Rule], inputs: list[Graph], basis: str) -> None:
    """Run the rules on the sequences that have no output yet, and add that to ``<dataset>/user-rules``.

    What follows only from map data goes to ``<dataset>/osm-rules``, so that an export can leave it out.
    """
    dataset, state = inputs[0], change.state
    name, mapped_name = f"{dataset.name}/user-rules", f"{dataset.name}/osm-rules"
    plain, mapped = (
        change.new_graph(indexed=dataset.indexed, extending=state.manifest.graphs.get(each))
        for each in (name, mapped_name)
    )
    new = range(plain.extends.details["sequences"] if plain.extends else 0, dataset.details["sequences"])
    step = max(1, new.stop * _TRIPLES_PER_GROUP // dataset.triples)
    with progress(f"Running your rules on {dataset.name}", len(new)) as advance:
        for sequences in (new[start : start + step] for start in range(0, len(new), step)):
            output = _derive(state, compiled, inputs, sequences)
            if inputs[-1].kind == "osm":
                only_mapped = terms.without(output, _derive(state, compiled, inputs[:-1], sequences))
                mapped.append(only_mapped)
                output = terms.without(output, only_mapped)
            plain.append(output)
            advance(len(sequences))
    checksum, details = record.checksum_of([basis, dataset.checksum]), {"basis": basis, "sequences": new.stop}
    change.add(
        Graph(name=name, kind="user-rules", checksum=checksum, depends_on=(dataset.name,), details=details),
        plain,
    )
    if mapped.triples:
        depends_on, licence = (name, inputs[-1].name), inputs[-1].licence
        graph = Graph(
            name=mapped_name, kind="osm-rules", checksum=checksum, depends_on=depends_on, licence=licence
        )
        change.add(graph, mapped)


def _background(state: State, inputs: list[Graph], predicates: frozenset[str] | None) -> pa.Table:
    """The triples that rules see with every sequence: the ontology, and the additions to it."""
    own = record.scan(state, [*state.manifest.of_kind("ontology"), *inputs], ["schema"], p=predicates)
    axioms = {term for term in map(terms.iri, _SCHEMA_PREDICATES) if predicates is None or term in predicates}
    return terms.concat([*own, *record.scan(state, state.manifest.of_kind("rdf"), p=axioms)])


def _derive(state: State, chain: list[Rule], inputs: list[Graph], sequences: range) -> pa.Table:
    """The new triples for some sequences. If the rules make entities, the core rules follow them."""
    predicates = rules.predicates_of([*chain, *rules.core_rules()])
    background = _background(state, inputs, predicates)
    shared = [shared_facts(state, graph, sequences, predicates) for graph in inputs if graph.kind == "osm"]
    facts = terms.concat([*record.scan(state, inputs, p=predicates, sequence=sequences), *shared])
    derived = terms.canonical(rules.derive_apart(chain, facts, background, sequences))
    if set(derived["p"].unique().to_pylist()) & set(map(terms.iri, _CORE_INPUTS)):
        followed = rules.derive(rules.core_rules(), terms.concat([facts, derived]), background)
        derived = terms.concat([derived, followed])
    return record.absent_from(terms.distinct(derived), state, inputs).sort_by(terms.BY_PREDICATE)
