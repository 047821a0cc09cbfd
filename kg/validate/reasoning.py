"""OWL consistency of the ontology with a user's additions, by the HermiT reasoner in owlready2."""

import io
import shutil
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kg.store import record, terms
from kg.store.state import State
from kg.validate.shapes import Violation
from scenedata.errors import UserError
from scenedata.extras import needing
from scenedata.names import DSO, OWL, RDF, SSG, TYPE, compact
from scenedata.options import option
from scenedata.report import log

MAX_ASSERTIONS = 20_000
"""HermiT takes minutes over more statements about individuals than this."""

# owlready2 would fetch an import, and import a Python module that one of its own annotations names.
_ACTIVE_PREDICATES = rf"^<({OWL}imports>|http://www\.lesfleursdunormal\.fr/)"


def check_java() -> None:
    """Refuse to start without the Java that HermiT runs on."""
    if shutil.which("java") is None:
        install = "Install it (on Debian, default-jre-headless)"
        raise UserError(f"Reasoning needs Java. {install} or leave out {option('reason', True)}.")


def contradictions(state: State) -> Iterator[Violation]:
    """What the reasoner finds in the ontology, the minted classes and every loaded RDF file."""
    manifest = state.manifest
    schema = terms.concat(record.scan(state, manifest.graphs.values(), ["schema"]))
    added = _within_limit(terms.concat(record.scan(state, manifest.of_kind("rdf"))))
    # What the user says of a frame or an entity can contradict the class that its dataset gave it.
    mentioned = {*added["s"].unique().to_pylist(), *added["o"].unique().to_pylist()}
    facts = manifest.of_kind("dataset", "osm", "acceptance")
    types = record.scan(state, facts, s=mentioned, p=[terms.iri(TYPE)])
    yield from reason(terms.concat([schema, added, *types]))


def reason(triples: pa.Table) -> list[Violation]:
    """Say that ``triples`` are inconsistent, or name each class that can have no member."""
    with needing("reason"):
        import owlready2

    is_active = pc.match_substring_regex(triples["p"], _ACTIVE_PREDICATES)
    is_header = pc.equal(triples["o"], terms.iri("owl:Ontology"))
    document = terms.to_ntriples(triples.filter(pc.invert(pc.or_(is_active, is_header))))
    world = owlready2.World()
    try:
        world.get_ontology("urn:scenekg:all#").load(fileobj=io.BytesIO(document), format="ntriples")
        owlready2.sync_reasoner_hermit(world, debug=0, ignore_unsupported_datatypes=True)
        empty = sorted(each.iri for each in world.inconsistent_classes() if each is not owlready2.Nothing)
    except owlready2.OwlReadyInconsistentOntologyError:
        problem = "is inconsistent: under the ontology, these statements cannot all be true"
        return [Violation("", "", "", problem)]
    except (owlready2.OwlReadyError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split("\n\tat ")[0].split())[:400]
        raise UserError(f"The reasoner cannot read the additions as OWL 2 DL: {cause}") from None
    finally:
        world.close()
    problem = "is unsatisfiable: a member would be inconsistent"
    return [Violation(compact(iri), "", "", problem) for iri in empty]


def _within_limit(added: pa.Table) -> pa.Table:
    """Leave out the scene data of a large file, such as a dump, and keep its axioms."""
    is_typing = pc.equal(added["p"], terms.iri(TYPE))
    is_assertion = pc.or_(
        pc.match_substring_regex(added["p"], f"^<({DSO}|{SSG}|{RDF}(subject|predicate|object)>)"),
        pc.and_(is_typing, pc.match_substring_regex(added["o"], f"^<({DSO}|{SSG})")),
    )
    individuals = added["s"].filter(pc.and_not(is_assertion, pc.starts_with(added["s"], "_"))).unique()
    axioms = added.filter(pc.invert(pc.is_in(added["s"], individuals)))
    if len(added) - len(axioms) <= MAX_ASSERTIONS:
        return added
    log.warning(
        "The RDF files hold over %s triples of scene data; the reasoner is given only the rest.",
        f"{MAX_ASSERTIONS:,}",
    )
    return axioms
