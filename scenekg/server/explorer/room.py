"""One scan of a room: its boxes, with the stated relations beside the predicted ones."""

import math
from itertools import groupby
from operator import itemgetter
from typing import Any

from kg.runs.accepted import Statement
from kg.store.manifest import Manifest
from scenedata.names import TYPE, local_name
from scenekg.server.accepted import accepted_statements
from scenekg.server.explorer.drawing import number
from scenekg.server.explorer.sequence import optional
from scenekg.server.site import Site, node

Row = dict[str, str]

_BOX = ("x", "y", "z", "length", "width", "height", "yaw")
_RING_RADIUS_M = 2.5
_MARKER_M = 0.3


async def view(site: Site, manifest: Manifest, scan: Row, run: str) -> dict[str, Any]:
    """What ``room.html`` shows. Predictions are those of ``run``, by default the latest for this scan."""
    frame = node(scan["iri"])
    accepted = await accepted_statements(site)
    typed, boxes, stated, predictions, terms = await site.select(
        f"""SELECT ?iri ?instance ?class ?name {{
          {frame} dso:includes ?iri OPTIONAL {{ ?iri ssg:instanceId ?instance }}
          LATERAL {{ ?iri a ?class }} OPTIONAL {{ ?class rdfs:label ?name }}
        }}""",
        f"SELECT * {{ ?box dso:inScene {frame} {optional('?box', 'ofEntity', *_BOX)} }}",
        f"SELECT * {{ {frame} dso:includes ?subject LATERAL {{ ?subject ?predicate ?object }} }}",
        f"""SELECT * {{ {frame} dso:includes ?subject LATERAL {{ ?iri rdf:subject ?subject }}
          LATERAL {{ ?iri rdf:predicate ?predicate }} LATERAL {{ ?iri rdf:object ?object }}
          LATERAL {{ ?iri dso:probability ?probability }}
          LATERAL {{ ?iri prov:wasGeneratedBy ?by }} LATERAL {{ ?by rdfs:label ?run }}
        }}""",
        "SELECT * { ?iri rdfs:subPropertyOf ?group LATERAL { ?iri rdfs:label ?label } }",
    )
    objects = _objects(typed, accepted)
    age = {graph.name: place for place, graph in enumerate(manifest.of_kind("run"))}
    runs = sorted({row["run"] for row in predictions}, key=lambda name: age.get(name, -1))
    run = run if run in runs else "".join(runs[-1:])
    places = {row["iri"]: place for place, row in enumerate(objects)}

    def between_objects(rows: list[Row]) -> dict[tuple[str, str, str], Row]:
        return {(r["subject"], r["predicate"], r["object"]): r for r in rows if r["object"] in places}

    true = between_objects(stated)
    predicted = between_objects(
        [row for row in predictions if row["run"] == run and row["predicate"] != TYPE]
    )
    about = {row["iri"]: row for row in terms}
    relations: list[dict[str, Any]] = []
    for key in true | predicted:
        subject, predicate, target = key
        status = "predicted" if key not in true else "both" if key in predicted else "stated"
        term = about.get(predicate, {"label": local_name(predicate), "group": ""})
        relations.append(
            {
                "from": places[subject],
                "to": places[target],
                "label": term["label"],
                "group": local_name(term["group"]).removesuffix("Relation"),
                "status": "accepted" if key in accepted else status,
                "probability": number(predicted[key]["probability"]) if key in predicted else None,
                "prediction": predicted[key]["iri"] if key in predicted else None,
            }
        )
    relations.sort(key=lambda each: (-(each["probability"] or 0), each["from"], each["to"], each["label"]))
    measured = {row["ofEntity"]: row for row in boxes if number(row["x"]) is not None}
    return {
        "objects": [
            row | {"box": _box(measured.get(row["iri"]), place / len(objects))}
            for place, row in enumerate(objects)
        ],
        "unplaced": len(places.keys() - measured.keys()),
        "relations": relations,
        "runs": runs,
        "run": run,
    }


def _objects(typed: list[Row], accepted: set[Statement]) -> list[Row]:
    """Each object once, with the ``label`` of a class that the source states, and its ``accepted_class``."""
    objects = []
    for iri, group in groupby(sorted(typed, key=itemgetter("iri", "instance")), itemgetter("iri")):
        rows = list(group)
        guessed = {row["name"] for row in rows if (iri, TYPE, row["class"]) in accepted}
        label = min({row["name"] for row in rows} - guessed - {""}, default="")
        names = {"label": label, "accepted_class": ", ".join(sorted(guessed))}
        objects.append({"iri": iri, "instance": rows[0]["instance"]} | names)
    return sorted(objects, key=itemgetter("label", "instance"))


def _box(row: Row | None, share_of_ring: float) -> list[float | None]:
    """The values of ``_BOX``. An object without a box is a marker on a ring."""
    if row is not None:
        return [number(row[name], 0) for name in _BOX]
    angle = 2 * math.pi * share_of_ring
    return [_RING_RADIUS_M * math.cos(angle), _RING_RADIUS_M * math.sin(angle), 0, *[_MARKER_M] * 3, angle]
