"""One frame of a drive: its images, its boxes from above, its place, and what is probably missing."""

import math
from operator import itemgetter
from typing import Any

from starlette.concurrency import run_in_threadpool

from kg.store.manifest import Manifest
from scenedata.names import INCLUDES_TYPE, local_name
from scenekg.server.accepted import accepted_statements
from scenekg.server.explorer import drawing, summaries
from scenekg.server.explorer.drawing import number
from scenekg.server.explorer.media import image_file
from scenekg.server.site import Site, node

Row = dict[str, str]

_MAX_PREDICTIONS = 8
_UNKNOWN_SIZE_M = 0.8


def optional(subject: str, *names: str) -> str:
    """Patterns that bind each ``dso:`` property of a subject, where it has one, to a variable of its name."""
    return " ".join(f"OPTIONAL {{ {subject} dso:{name} ?{name} }}" for name in names)


async def view(
    site: Site, manifest: Manifest, dataset: str, frames: list[Row], position: int
) -> dict[str, Any]:
    """What ``sequence.html`` shows of one of ``frames``."""
    frame = node(frames[position]["iri"])
    facts, addresses, included, presences, boxes, images, predictions = await site.select(
        f"SELECT * {{ {optional(str(frame), 'hasTime', 'isNight')} }}",
        f"""SELECT * {{ {frame} dso:hasLocation ?address
          {optional("?address", "street", "district", "city", "country")}
          FILTER (BOUND(?street) || BOUND(?city))
        }}""",
        f"SELECT * {{ {frame} dso:includesType ?class }}",
        f"SELECT * {{ ?sum dso:presentIn {frame} {optional('?sum', 'ofClass', 'count', 'nearest')} }}",
        f"""SELECT * {{ ?box dso:inScene {frame} LATERAL {{ ?box dso:ofEntity ?entity }}
          OPTIONAL {{ ?entity a ?class }} {optional("?box", "ahead", "left", "length", "width", "yaw")}
        }}""",
        f"SELECT * {{ {frame} dso:hasImage ?iri {optional('?iri', 'camera', 'path')} }} ORDER BY ?camera",
        f"""SELECT * {{ ?iri rdf:subject {frame}
          LATERAL {{ ?iri rdf:object ?class }} LATERAL {{ ?iri dso:probability ?probability }}
          {optional("?iri", "reason")}
          LATERAL {{ ?iri prov:wasGeneratedBy ?by }} LATERAL {{ ?by rdfs:label ?run }}
        }} ORDER BY DESC(?probability)""",
    )
    classes = await run_in_threadpool(summaries.classes, site.store)
    named = {row["class"] for rows in (included, boxes, predictions) for row in rows}
    labels = {iri: classes[iri].label if iri in classes else local_name(iri) for iri in named}
    accepted = await accepted_statements(site)
    sums = {row["ofClass"]: row for row in presences}
    contents = [
        {
            "iri": iri,
            "kind": classes[iri].kind if iri in classes else "object",
            "count": number(sums.get(iri, {}).get("count", ""), 1),
            "accepted": (frame.value, INCLUDES_TYPE, iri) in accepted,
            "nearest_m": number(sums.get(iri, {}).get("nearest", "")),
        }
        for iri in sorted((row["class"] for row in included), key=labels.__getitem__)
    ]
    # Each class once, by its likeliest prediction, unless it has since been accepted.
    held = {row["class"] for row in included}
    likeliest = {row["class"]: row for row in reversed(predictions) if row["class"] not in held}
    missing = [row | {"chance": number(row["probability"], 0)} for row in likeliest.values()]
    placed = _placed(boxes)
    return {
        "facts": facts[0],
        "elapsed_s": number(frames[position]["elapsed"]),
        "street": addresses[0] if addresses else None,
        "labels": labels,
        "families": {iri: drawing.family(iri, classes) for iri in named},
        "contents": contents,
        "boxes": placed,
        "range_m": drawing.range_m([max(abs(box["ahead_m"]), abs(box["left_m"])) for box in placed]),
        "track": drawing.track([(number(each["lat"]), number(each["lon"])) for each in frames], position),
        "images": [
            row | {"is_there": image_file(manifest, site.settings, dataset, row["path"]) is not None}
            for row in images
        ],
        "missing": sorted(missing, key=itemgetter("chance"), reverse=True)[:_MAX_PREDICTIONS],
        "has_run": any(dataset in run.depends_on for run in manifest.of_kind("run")),
    }


def _placed(boxes: list[Row]) -> list[dict[str, Any]]:
    return [
        {
            "entity": box["entity"],
            "class": box["class"],
            "ahead_m": ahead_m,
            "left_m": left_m,
            "length_m": number(box["length"], _UNKNOWN_SIZE_M),
            "width_m": number(box["width"], _UNKNOWN_SIZE_M),
            "yaw_deg": math.degrees(number(box["yaw"]) or 0),
            "distance_m": math.hypot(ahead_m, left_m),
        }
        for box in {box["box"]: box for box in boxes}.values()
        if (ahead_m := number(box["ahead"])) is not None and (left_m := number(box["left"])) is not None
    ]
