"""Forward chaining: running CONSTRUCT rules on tables of triples, in a temporary in-memory Oxigraph."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph

import queries
from kg.sparql.guard import guarded
from kg.sparql.query import code_of, run_query
from kg.store import terms
from scenedata.names import PREFIXES


@dataclass(frozen=True)
class Rule:
    """A CONSTRUCT query, and the predicates that it reads (as terms); None for all."""

    name: str
    text: str
    predicates: frozenset[str] | None


@cache
def built_in(name: str) -> Rule:
    """The rule in ``queries/<name>.rq``, which must write each predicate with a standard prefix."""
    text = queries.text(name)
    names = re.findall(rf"\b(?:{'|'.join(PREFIXES)}):\w+", code_of(text))
    return Rule(name, text, frozenset(map(terms.iri, ["rdf:type", *names])))


def core_rules() -> list[Rule]:
    """The rules that run on every load, in order."""
    return [built_in("rules/includes_type"), built_in("rules/sequence_includes_type")]


def predicates_of(rules: Iterable[Rule]) -> frozenset[str] | None:
    """The predicates that any of ``rules`` reads; None if one of them may read any."""
    named = [rule.predicates for rule in rules]
    return None if None in named else frozenset().union(*filter(None, named))


def derive(rules: Sequence[Rule], facts: pa.Table, background: pa.Table | None = None) -> pa.Table:
    """The triples that ``rules`` construct, each seeing the output of those before it.

    ``facts`` holds whole sequences, so a rule given several must not join across them. Each new triple
    takes the sequence of its subject.
    """
    seen = facts if background is None else terms.concat([facts, background])
    (output,) = _outputs(rules, [terms.to_ntriples(_read_by(rules, seen))])
    derived = terms.distinct(terms.from_ntriples(output)).sort_by(terms.BY_PREDICATE)
    sequence = facts["sequence"].take(pc.index_in(derived["s"], value_set=facts["s"]))
    return terms.with_sequences(derived, sequence.fill_null(terms.NO_SEQUENCE))


def derive_apart(rules: Sequence[Rule], facts: pa.Table, background: pa.Table, sequences: range) -> pa.Table:
    """As :func:`derive`, but each of ``sequences`` is run alone, and its output gets its number."""
    facts = _read_by(rules, facts).sort_by("sequence")
    lines, common = terms.lines(facts).to_pylist(), terms.to_ntriples(_read_by(rules, background))
    bounds = np.searchsorted(facts["sequence"], [*sequences, sequences.stop])
    documents = (common + "".join(lines[start:end]).encode() for start, end in pairwise(bounds))
    outputs = _outputs(rules, documents)
    derived = terms.from_ntriples(b"".join(outputs))
    owners = np.repeat(sequences, [output.count(b"\n") for output in outputs])
    return terms.with_sequences(derived, owners)


def _read_by(rules: Sequence[Rule], triples: pa.Table) -> pa.Table:
    if (predicates := predicates_of(rules)) is None:
        return triples
    return triples.filter(pc.is_in(triples["p"], pa.array(sorted(predicates), pa.string())))


def _outputs(rules: Sequence[Rule], documents: Iterable[bytes]) -> list[bytes]:
    """The N-Triples that ``rules`` construct from each document alone."""

    def constructed(document: bytes) -> bytes:
        scratch, outputs = pyoxigraph.Store(), [document]
        for rule in rules:
            scratch.bulk_load(outputs[-1], terms.NTRIPLES, lenient=True)
            result = run_query(scratch, rule.text)
            assert isinstance(result, pyoxigraph.QueryTriples)
            outputs.append(result.serialize(format=terms.NTRIPLES) or b"")
        return b"".join(outputs[1:])

    longest = max(len(rule.text) for rule in rules)
    return guarded(lambda: list(map(constructed, documents)), longest, in_write=True)
