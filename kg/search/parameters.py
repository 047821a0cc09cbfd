"""Binding a query's parameters to values, which enter it as RDF terms in VALUES blocks."""

import math
import re
from collections.abc import Mapping
from functools import cached_property

from pyoxigraph import Literal, NamedNode, Store

from kg.search.patterns import Term, rows, values
from kg.search.query_coverage import STEP, CoverageSteps
from kg.search.scope import datasets_in
from kg.search.vocabulary import Vocabulary
from kg.sparql.query import blanked
from kg.store.state import Snapshot
from ontology.spellings import fold
from queries.named import Parameter, parameters_of
from scenedata.errors import UserError, unknown
from scenedata.names import PREFIXES, XSD, expand, local_name

# Enough of SPARQL's tokens to tell a group's brace from one of VALUES data or of a CONSTRUCT template.
_BRACES = re.compile(
    r"(?<![\w?$:])(?:VALUES\s*(?:[?$]\w+|\([^()]*\))|CONSTRUCT)\s*\{|(?P<group>\{)(?!\s*SELECT\b)",
    re.IGNORECASE,
)


def bind_parameters(snapshot: Snapshot, query: str, given: Mapping[str, object]) -> str:
    """``query`` with its parameters bound.

    A parameter that the query declares (see :mod:`queries.named`) is checked and expanded by its kind,
    and fills the query's ``VALUES ?name { UNDEF }``. Any other variable takes one term throughout.
    Its ``# coverage:`` comments are carried out (see :mod:`kg.search.query_coverage`).
    """
    declared = parameters_of(query)
    code = blanked(query)
    variables = set(re.findall(r"[?$](\w+)", code))
    given = {name.lstrip("?$").replace("-", "_"): value for name, value in given.items()}
    for name in given:
        if name not in (declared or variables):
            raise unknown("parameter", name, declared or variables)
    expander = _DeclaredTerms(snapshot.index)
    terms = {name: expander.terms(each, given.get(name, each.default)) for name, each in declared.items()}
    terms |= {name: [_term(name, value)] for name, value in given.items() if name not in declared}

    # Places are found before any value goes in, so that no value is ever read as SPARQL.
    edits = []
    if found := list(STEP.finditer(query) if declared else ()):
        steps = CoverageSteps(snapshot, expander.vocabulary, terms, expander.classes)
        edits += [(*step.span(), steps.run(*step.groups())) for step in found]
    for name, each in terms.items():
        block = values(f"?{name}", each)
        if slots := list(re.finditer(rf"(?i:VALUES)\s*[?$]{name}\s*\{{[^{{}}]*\}}", code)):
            edits += [(*slot.span(), block) for slot in slots]
        else:
            starts = [brace.end() for brace in _BRACES.finditer(code) if brace["group"]]
            edits += [(start, start, f" {block} ") for start in starts]
    for start, end, text in sorted(edits, reverse=True):
        query = query[:start] + text + query[end:]
    return query


def _term(name: str, value: object) -> Term:
    """The term for an undeclared parameter. Text is read as Turtle would, but "0007" stays text."""
    if isinstance(value, NamedNode | Literal):
        return value
    if isinstance(value, bool | int | float):
        return Literal(value)
    text = str(value)
    if re.fullmatch(rf"<.*>|(https?://|urn:|({'|'.join(PREFIXES)}):)\S+", text):
        try:
            return NamedNode(expand(text))
        except ValueError as error:
            raise UserError(f"The parameter {name}: {text!r} is not an IRI ({error}).") from None
    if number := re.fullmatch(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?", text):
        return Literal(text, datatype=NamedNode(XSD + ("double" if number[1] or number[2] else "integer")))
    if text in ("true", "false"):
        return Literal(text == "true")
    return Literal(text[1:-1] if re.fullmatch('".*"', text, re.DOTALL) else text)


class _DeclaredTerms:
    """Checks a declared parameter's value, and expands it to terms: a class to its subclasses, say."""

    def __init__(self, index: Store) -> None:
        self._index = index
        self.classes: dict[str, str] = {}
        """The class that each parameter named."""

    def terms(self, parameter: Parameter, value: object) -> list[Term]:
        text = value.value if isinstance(value, NamedNode | Literal) else str(value)
        match parameter.kind:
            case "class" | "indoor class":
                iri = self.vocabulary.find(text, indoor=parameter.kind == "indoor class")
                self.classes[parameter.name] = iri
                return list(map(NamedNode, sorted(self.vocabulary.covered_by(iri))))
            case "relation":
                return list(map(NamedNode, self._relations(text)))
            case "datasets" | "detections":
                names = list(value) if isinstance(value, list | tuple) else [text]
                return list(map(Literal, self._datasets(names, detections=parameter.kind == "detections")))
            case "number":
                return [Literal(_number(parameter.name, text))]
            case "text":
                return [Literal(text)]
        raise UserError(f"The parameter {parameter.name} has the unknown kind {parameter.kind!r}.")

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._index)

    def _relations(self, name: str) -> list[str]:
        """An indoor relation, or the members of a group of them."""
        query = """SELECT ?relation ?label ?member {
            ?relation rdfs:subPropertyOf* ssg:relation ; rdfs:label ?label .
            ?member rdfs:subPropertyOf* ?relation
        }"""
        known = rows(self._index, query)
        wanted = fold(local_name(expand(name)))
        found = {member for iri, label, member in known if wanted in map(fold, (local_name(iri), label))}
        if not found:
            raise unknown("relation", name, {local_name(iri) for iri, _, _ in known})
        return sorted(found)

    def _datasets(self, texts: list[str], *, detections: bool) -> list[str]:
        known = datasets_in(self._index)
        usual = [name for name, each in known.items() if bool(each.detections_of) == detections]
        if texts == ["all"] and "all" not in known:
            return usual
        names = [name.strip() for text in texts for name in ([text] if text in known else text.split(","))]
        for name in names:
            if name not in (usual if detections else known):
                raise unknown("detections" if detections else "dataset", name, usual if detections else known)
        return list(dict.fromkeys(names))


def _number(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise UserError(f"The parameter {name} takes a number from 0, not {text!r}.")
    return number
