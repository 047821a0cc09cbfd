"""Running CONSTRUCT rules in a scratch in-memory Oxigraph, before indexing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph

import queries
from kg import sparql, terms
from scenedata.names import PREFIXES


@dataclass(frozen=True)
class Rule:
    """A CONSTRUCT query, and the predicates that it reads (as terms); None for all."""

    name: str
    text: str
    predicates: frozenset[str] | None


@cache
def built_in(name: str) -> Rule:
    """The rule in ``queries/<name>.rq``. It spells out each predicate with a standard prefix."""
    text = queries.text(name)
    names = re.findall(rf"\b(?:{'|'.join(PREFIXES)}):\w+", sparql.code_of(text))
    return Rule(name, text, frozenset(map(terms.iri, ["rdf:type", *names])))


def core_rules() -> list[Rule]:
    """The rules that run on every load, in order."""
    return [built_in("rules/includes_type"), built_in("rules/sequence_includes_type")]


def predicates_of(rules: Iterable[Rule]) -> frozenset[str] | None:
    """All that ``rules`` read."""
    named = [rule.predicates for rule in rules]
    return None if None in named else frozenset().union(*filter(None, named))


def derive(rules: Sequence[Rule], facts: pa.Table, background: pa.Table | None = None) -> pa.Table:
    """The triples that ``rules`` construct, each seeing the output of those before it.

    ``facts`` holds whole sequences, so a rule given several must not join across them. Each new triple
    takes the sequence of its subject.
    """
    scratch = pyoxigraph.Store()
    seen = facts if background is None else terms.concat([facts, background])
    if (predicates := predicates_of(rules)) is not None:
        seen = seen.filter(pc.is_in(seen["p"], pa.array(sorted(predicates), pa.string())))
    scratch.bulk_load(terms.to_ntriples(seen), terms.NTRIPLES, lenient=True)
    outputs = []
    for rule in rules:
        outputs.append(sparql.constructed(scratch, rule.text))
        if rule is not rules[-1]:
            scratch.bulk_load(outputs[-1], terms.NTRIPLES, lenient=True)
    derived = terms.distinct(terms.from_ntriples(b"".join(outputs)))
    derived = derived.sort_by(terms.BY_PREDICATE)
    sequence = facts["sequence"].take(pc.index_in(derived["s"], value_set=facts["s"]))
    return terms.block(
        derived["s"], derived["p"], derived["o"], np.asarray(sequence.fill_null(terms.NO_SEQUENCE))
    )
