"""Loading scene tables as a new dataset, or appending them to an existing one."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace as replaced
from itertools import accumulate

import msgspec
import pandas as pd
import pyarrow as pa

from kg.load import statement
from kg.load.batches import Batch, InProcess, Runner
from kg.load.labels import Labelling, choose_classes
from kg.load.options import LoadOptions
from kg.load.rdf_graphs import refresh_ontology
from kg.load.replacing import make_room
from kg.load.writing import COUNTED, BatchWriter
from kg.store import record, terms
from kg.store.change import Change
from kg.store.classes import minted_triples
from kg.store.manifest import Graph
from kg.store.new_graph import NewGraph
from kg.store.terms import dataset_iri
from scenedata.report import log, progress, report_once
from scenedata.tables import SceneTables, Source


def load_dataset(
    change: Change, tables: SceneTables, name: str, options: LoadOptions, *, replace: bool
) -> Graph:
    """Load ``tables`` as the dataset ``name``, in place of an earlier load of it."""
    return load_batches(change, [Batch.of(tables)], name, options, InProcess(), replace=replace)


def load_batches(
    change: Change,
    batches: Sequence[Batch],
    name: str,
    options: LoadOptions,
    runner: Runner,
    *,
    replace: bool,
    indexed: bool = True,
) -> Graph:
    """As :func:`load_dataset`, for a source in batches."""
    source = batches[0].source
    labelling = choose_classes(change.state, source, _labels(batches), options.label_map)
    described = options.described()
    annotated = change.manifest.graphs[options.detections_of].checksum if options.detections_of else None
    wanted = Graph(
        name=name,
        kind="dataset",
        checksum=_checksum(batches, [described, source, labelling, annotated]),
        depends_on=(options.detections_of,) if options.detections_of else (),
        source=source.path,
        licence=source.licence,
        options=described,
        details={"format": options.format, "reader": msgspec.to_builtins(source)},
    )
    if not make_room(change, wanted, replace=replace):
        change.set_indexed(change.manifest.family(name), indexed)
        return change.manifest.graphs[name]
    refresh_ontology(change)
    facts, derived = change.new_graph(indexed=indexed), change.new_graph(indexed=indexed)
    facts.append(_schema(change.manifest.base, name, options, labelling), "schema")
    node, is_detector = dataset_iri(change.manifest.base, name), bool(options.detections_of)
    stated = statement.stated(
        node, source, labelling.classes, _labels(batches), is_detector=is_detector, boxes=options.boxes
    )
    facts.append(stated, "schema")
    facts.keep_table("labels", _label_table(labelling.classes))
    writer = BatchWriter(change.state, name, labelling, options.with_boxes, options.detections_of, None)
    return _write(change, wanted, batches, writer, runner, facts, derived)


def append_batches(
    change: Change, batches: Sequence[Batch], old: Graph, options: LoadOptions, runner: Runner
) -> Graph:
    """Add new sequences to a dataset. Its labels keep their classes, and what was made from it stays."""
    state, source = change.state, msgspec.convert(old.details["reader"], Source)
    source = replaced(source, media_root=source.media_root or batches[0].source.media_root)
    known = dict(record.read_table(state, old, "labels").itertuples(index=False))
    labels = {label: count for label, count in _labels(batches).items() if label not in known}
    added = choose_classes(state, source, labels, options.label_map, known)
    wanted = msgspec.structs.replace(
        old,
        checksum=_checksum(batches, [old.checksum, added]),
        options=old.options | {"label_map": options.label_map},
        details=old.details | {"reader": msgspec.to_builtins(source), "appended": True},
        earlier=old.succeeded(),
    )
    refresh_ontology(change)
    facts, derived = (
        change.new_graph(indexed=old.indexed, extending=graph)
        for graph in (old, state.manifest.graphs[f"{old.name}/rules"])
    )
    names = [name for batch in batches for name in batch.sequences]
    stated = statement.appended(dataset_iri(state.manifest.base, old.name), source, batches[0].source, names)
    schema = terms.concat([_schema(state.manifest.base, old.name, options, added), stated])
    facts.append(terms.without(schema, terms.concat(record.scan(state, [old], ["schema"]))), "schema")
    facts.keep_table("labels", _label_table({k: v for k, v in added.classes.items() if k not in known}))
    writer = BatchWriter(state, old.name, added, options.with_boxes, options.detections_of, source.media_root)
    return _write(change, wanted, batches, writer, runner, facts, derived)


def _write(
    change: Change,
    wanted: Graph,
    batches: Sequence[Batch],
    writer: BatchWriter,
    runner: Runner,
    facts: NewGraph,
    derived: NewGraph,
) -> Graph:
    """Write the batches into ``facts`` and the core rules' output into ``derived``, and add both graphs."""
    counts = Counter({what: wanted.details.get(what, 0) for what in COUNTED})
    sizes = [len(batch.sequences) for batch in batches]
    numbered = list(zip(batches, accumulate(sizes, initial=counts["sequences"]), strict=False))
    messages = []
    with progress(f"Writing {wanted.name}", sum(sizes)) as advance:
        if runner.is_local:
            for batch, first_sequence in numbered:
                counts.update(writer.write(batch, first_sequence, facts, derived, advance))
        else:
            for written in runner.map(writer.write_apart, numbered):
                facts.take_over(written.facts)
                derived.take_over(written.derived)
                counts.update(written.counts)
                messages += written.messages
                advance(written.counts["sequences"])
    report_once(messages)
    graph = change.add(msgspec.structs.replace(wanted, details=wanted.details | counts), facts)
    name = graph.name
    rule_output = Graph(name=f"{name}/rules", kind="rules", checksum=graph.checksum, depends_on=(name,))
    change.add(rule_output, derived)
    listed = ", ".join(f"{counts[what]:,} {what}" for what in COUNTED)
    log.info("%s: %s; %s triples.", name, listed, f"{facts.triples + derived.triples:,}")
    return graph


def _labels(batches: Sequence[Batch]) -> Counter[str]:
    return sum((batch.labels for batch in batches), Counter())


def _label_table(classes: Mapping[str, str]) -> pd.DataFrame:
    return pd.DataFrame(classes.items(), columns=["label", "class"], dtype="str")


def _schema(base: str, name: str, options: LoadOptions, labelling: Labelling) -> pa.Table:
    """The dataset's own node, and the classes that were minted for its labels."""
    dataset = {"rdf:type": terms.iri("dso:Dataset"), "rdfs:label": terms.texts([name])}
    if options.detections_of:
        dataset["dso:detectionsOf"] = terms.iri(dataset_iri(base, options.detections_of))
    minted = minted_triples(list(labelling.minted), list(labelling.minted.values()), terms.iri("dso:Object"))
    return terms.concat([terms.describe(terms.iri(dataset_iri(base, name)), dataset), minted])


def _checksum(batches: Sequence[Batch], settings: object) -> str:
    pieces = [msgspec.json.encode(settings, order="sorted"), *(batch.digest for batch in batches)]
    return hashlib.sha256(b"".join(pieces)).hexdigest()
