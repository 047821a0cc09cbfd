"""Checks of an RDF file's structure, made before Oxigraph sees it.

Oxigraph's parsers recurse on triple terms and JSON-LD, and expand XML entities without limit. A stack
overflow there ends the process, so it cannot be caught afterwards.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any
from xml.parsers import expat

from scenedata.errors import UserError

MAX_NESTING = 100
MAX_TERM_BYTES = 16 * 2**20  # Oxigraph's own limit
MAX_ENTITY_BYTES = 100_000
MAX_XML_PROLOG_BYTES = 2**20

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
# Each pattern skips whole tokens up to the next bracket. A token that the buffer cuts off is left unmatched.
_TO_TURTLE_BRACKET = re.compile(
    rb"""(?:[^"'<\#\\\[\]()]++ | <(?!<)[^>]*+> | \#[^\r\n]*+[\r\n] | \\.
    | "{3}(?:[^"\\]++|\\.|"(?!""))*+"{3} | ""(?=[^"]) | "(?:[^"\\]++|\\.)++"
    | '{3}(?:[^'\\]++|\\.|'(?!''))*+'{3} | ''(?=[^']) | '(?:[^'\\]++|\\.)++'
    )*+(<<|[\[\]()])?""",
    re.VERBOSE | re.DOTALL,
)
_TO_JSON_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+([\[\]{}])?", re.DOTALL)
_ENTITY = re.compile(rb"<!ENTITY\s*%?\s*([^\s<]+)([^<]*)")
_OWL_XML_ROOT = "http://www.w3.org/2002/07/owl# Ontology"


def triple_terms_error(place: object) -> UserError:
    """The refusal of RDF 1.2's statements about statements."""
    return UserError(
        f"{place}: RDF 1.2 triple terms and annotations are not supported; "
        "describe the triple with rdf:subject, rdf:predicate and rdf:object."
    )


def check_turtle(path: Path, chunks: Iterable[bytes]) -> None:
    """Refuse deep nesting, long terms and triple terms in Turtle or one of its relatives."""
    _check_brackets(path, chunks, _TO_TURTLE_BRACKET)


def _check_brackets(path: Path, chunks: Iterable[bytes], to_bracket: re.Pattern[bytes]) -> None:
    depth, lines_before, text = 0, 0, b""

    def place(offset: int) -> str:
        line = lines_before + text.count(b"\n", 0, offset) + 1
        return f"{path}, line {line}"

    for chunk in chunks:
        text += chunk
        for step in to_bracket.finditer(text):
            if not step[1]:
                break
            if step[1] == b"<<":
                raise triple_terms_error(place(step.end()))
            depth = depth + 1 if step[1] in b"[({" else max(depth - 1, 0)
            if depth > MAX_NESTING:
                raise _too_deep(place(step.end()))
        if len(text) - step.end() > MAX_TERM_BYTES:
            limit = f"{MAX_TERM_BYTES >> 20} MiB"
            raise UserError(f"{place(step.end())}: a term is never closed, or is past the limit of {limit}.")
        lines_before += text.count(b"\n", 0, step.end())
        text = text[step.end() :]


def _too_deep(place: object) -> UserError:
    return UserError(f"{place}: the nesting is past the limit of {MAX_NESTING} levels.")


def check_json_ld(path: Path, chunks: Iterable[bytes]) -> None:
    """Refuse deep nesting, long chains of term definitions, and contexts that are not in the file."""
    pieces = list(chunks)
    _check_brackets(path, pieces, _TO_JSON_BRACKET)

    def checked(members: list[tuple[str, Any]]) -> tuple[str, ...]:
        """Check one object, and keep only its strings: all that a term's definition can refer to."""
        for key, value in members:
            if key in ("@context", "@import"):
                for context in value if isinstance(value, list) else [value]:
                    if isinstance(context, str):
                        raise UserError(
                            f"{path} names the context {context[:200]!r}, and scenekg fetches nothing. "
                            "Copy the context into the file."
                        )
        if len(members) > MAX_NESTING:
            _check_definitions(path, members)
        return tuple(value for _, value in members if isinstance(value, str))

    try:
        json.loads(b"".join(pieces).decode("utf-8-sig"), object_pairs_hook=checked)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON in UTF-8: {error}") from None


def _check_definitions(path: Path, members: list[tuple[str, Any]]) -> None:
    """A context's term may be defined by another, and that by a third: refuse a long chain of them."""
    uses: dict[str, set[str]] = {}
    for term, value in members:
        names = [term, *([value] if isinstance(value, str) else value if isinstance(value, tuple) else [])]
        uses.setdefault(term, set()).update(names, (name.partition(":")[0] for name in names))
    layers = TopologicalSorter({term: (names - {term}) & uses.keys() for term, names in uses.items()})
    with suppress(CycleError):  # a cycle's terms are never ready, and so count as a chain
        layers.prepare()
    unresolved = len(uses)
    for _ in range(MAX_NESTING):
        ready = layers.get_ready()
        layers.done(*ready)
        unresolved -= len(ready)
    if unresolved > MAX_NESTING:
        raise _too_deep(f"{path}, in terms that define one another")


def check_xml(path: Path, chunks: Iterable[bytes]) -> None:
    """Refuse XML that is ill-formed or deep, or has entities that are external or expand too far."""
    parser = expat.ParserCreate(namespace_separator=" ")
    depth, prolog, has_root = 0, b"", False

    def place() -> str:
        return f"{path}, line {parser.CurrentLineNumber}"

    def enter(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth, has_root
        if not has_root:
            has_root = True
            _check_entities(path, prolog[: parser.CurrentByteIndex])
            if name == _OWL_XML_ROOT and not any(key.endswith(" about") for key in attributes):
                raise UserError(f"{path} is OWL/XML, not RDF; save it as Turtle or RDF/XML.")
        depth += 1
        if depth > MAX_NESTING:
            raise _too_deep(place())

    def leave(name: str) -> None:
        nonlocal depth
        depth -= 1

    def declare(name: str, is_parameter: bool, value: str | None, *source: str | None) -> None:
        if value is None:
            raise UserError(f"{place()}: the entity {name!r} is external, and scenekg fetches nothing.")

    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = enter, leave, declare
    try:
        for chunk in chunks:
            if not has_root:
                if len(prolog) >= MAX_XML_PROLOG_BYTES:
                    limit = f"{MAX_XML_PROLOG_BYTES >> 20} MiB"
                    raise UserError(f"{path}: what precedes the first element is past the limit of {limit}.")
                prolog += chunk
            parser.Parse(chunk)
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise UserError(f"{path}, line {error.lineno}: not valid XML: {cause}.") from None
    except (LookupError, ValueError) as error:
        raise UserError(f"{path} must be saved as UTF-8: {error}") from None


def _check_entities(path: Path, prolog: bytes) -> None:
    # Read from the raw text, since Oxigraph expands even declarations that are unused or in a comment.
    """Refuse XML entities that expand too far (the "billion laughs" attack)."""
    sizes: dict[bytes, int] = {}
    total_bytes = 0
    for name, value in _ENTITY.findall(prolog):
        definition = value.rpartition(b">")[0] or value
        size = len(definition) + sum(sizes.get(used, 0) for used in re.findall(rb"&([^&;]+);", definition))
        sizes[name] = max(size, sizes.get(name, 0))
        total_bytes += size
        if total_bytes > MAX_ENTITY_BYTES:
            raise UserError(f"{path}: its entities expand past the limit of {MAX_ENTITY_BYTES:,} bytes.")
