"""A predicted graph as node-link JSON, and as 3DSSG's JSON."""

from typing import Any

import pandas as pd

from scenedata.indoor import BOX_COLUMNS, PREDICATE_LABELS

BOX_NAMES = [column.partition("_")[0] for column in BOX_COLUMNS]


def node_link(objects: pd.DataFrame, relations: pd.DataFrame) -> dict[str, Any]:
    """A directed multigraph, as NetworkX and D3 read it. Boxes are in metres and radians, with z up.

    With several scenes, a node's id is ``scene/instance``.
    """
    parts = [name for name in ("dataset", "scene") if objects[name].nunique() > 1]

    def ids(rows: pd.DataFrame, end: str) -> list[str]:
        return ["/".join(row) for row in rows[[*parts, end]].to_numpy()]

    boxes = objects[BOX_COLUMNS].set_axis(BOX_NAMES, axis=1).round(6)
    nodes = objects[["scene", "label", "class", "probability"]].assign(
        box=pd.Series(boxes.to_dict("records"), objects.index).where(boxes.notna().all(axis=1))
    )
    nodes.insert(0, "id", ids(objects, "instance"))
    links = pd.DataFrame({"source": ids(relations, "subject"), "target": ids(relations, "object")})
    links = links.assign(**{name: relations[name].to_numpy() for name in ("predicate", "probability")})
    return {
        "directed": True,
        "multigraph": True,
        "graph": {"unit": "m", "up": "z"},
        "nodes": nodes.astype(object).where(nodes.notna() & (nodes != ""), None).to_dict("records"),
        "links": links.to_dict("records"),
    }


def ssg3d(objects: pd.DataFrame, relations: pd.DataFrame) -> dict[str, Any]:
    """The layout of 3DSSG's relationships files, which wants whole numbers as ids.

    Other ids are numbered from 1, and ``ids`` then gives each number's own. An object with no label is an
    ``object``.
    """
    by = [name for name in ("dataset", "scene") if name in relations]
    found = dict(list(relations.groupby(by)))
    index = {label: place for place, label in enumerate(PREDICATE_LABELS, start=1)}
    scans = []
    for key, rows in objects.groupby(by, sort=False):
        numeric = rows["instance"].str.fullmatch("0|[1-9][0-9]{0,17}").all()
        number = {name: int(name) if numeric else place for place, name in enumerate(rows["instance"], 1)}
        scan = rows["scan"].iloc[0]
        split = rows["scene"].iloc[0].removeprefix(f"{scan}_") if key[-1] != scan else "1"
        triplets = found.get(key, relations[:0])[["subject", "object", "predicate"]].to_numpy()
        labels = dict(zip(map(str, number.values()), rows["label"].replace("", "object"), strict=True))
        listed = [[number[a], number[b], index[label], label] for a, b, label in triplets]
        scans.append({"scan": scan, "split": int(split), "objects": labels, "relationships": listed})
        if not numeric:
            scans[-1]["ids"] = {str(place): name for name, place in number.items()}
    return {"scans": scans}
