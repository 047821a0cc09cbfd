"""The indoor part of ``scenekg demo``: a synthetic room, from points to a SPARQL answer."""

from collections.abc import Callable
from pathlib import Path

from scenedata.report import log
from scenedata.synthetic.rooms import write_rooms

_ROOMS = 32
_EPOCHS = 10

_WHAT_RESTS_WHERE = """SELECT ?thing ?relation ?support (MAX(?p) AS ?probability) {
  ?guess rdf:subject ?a ; rdf:predicate ?how ; rdf:object ?b ; dso:probability ?p .
  ?how rdfs:subPropertyOf ssg:supportRelation ; rdfs:label ?relation .
  ?a ssg:scanId "synthetic-0-0007" ; a/rdfs:label ?thing . ?b a/rdfs:label ?support .
} GROUP BY ?thing ?relation ?support ORDER BY DESC(?probability) LIMIT 8"""


def run(folder: Path, command: Callable[..., None]) -> None:
    """Write rooms under ``folder``, learn from their points, and query one that was held out."""
    log.info(
        "\nSynthetic rooms, as 3RScan point clouds. What rests on what in a room that the model never saw?"
    )
    data, model = folder / "3dssg", folder / "model"
    write_rooms(data, _ROOMS)
    command("load", "3dssg", data, "--scans", data / "scans", "--name", "rooms")
    command(
        "scenegraph",
        "train",
        "--dataset",
        "rooms",
        "--method",
        "knowledge",
        "--epochs",
        _EPOCHS,
        "--out",
        model,
    )
    command("scenegraph", "predict", model, "--dataset", "rooms", "--split", "validation", quiet=True)
    command("query", _WHAT_RESTS_WHERE)
