"""A picture of a room from above, beside the tree of what supports what."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from scenedata.indoor import BOX_COLUMNS, PREDICATE_LABELS
from scenedata.pictures import save_figure
from scenedata.report import log
from scenegraph.data.boxes import Boxes
from scenegraph.data.predicates import SUPPORT

_INK, _GREY, _SUPPORT, _NEAR = "#22272e", "#8b949e", "#c2410c", "#1d6fb8"
_STRUCTURE = ("floor", "wall", "ceiling")
_LINES_A_COLUMN, _MOST_COLUMNS, _MOST_NAMED, _LONGEST_NAME = 42, 3, 40, 22
_SUPPORTS = np.array(PREDICATE_LABELS)[SUPPORT]


def draw_room(objects: pd.DataFrame, relations: pd.DataFrame, path: Path | str) -> None:
    """Draw one scene's ``objects``, with their boxes, and its ``relations``, likeliest first."""
    objects = objects.reset_index(drop=True)
    row = pd.Index(objects["instance"])
    links = relations.assign(**{end: row.get_indexer(relations[end]) for end in ("subject", "object")})
    boxes = Boxes.of(objects[BOX_COLUMNS].to_numpy(float))
    supports = links[links["predicate"].isin(_SUPPORTS)].drop_duplicates("subject")
    names = [
        _short(f"{label} {key}".strip() if label else f"object {key}")
        for key, label in objects[["instance", "label"]].to_numpy()
    ]
    colours = _colours(objects["label"], boxes)
    lines = _tree(supports, boxes)
    columns = min(-(-len(lines) // _LINES_A_COLUMN), _MOST_COLUMNS)

    figure = Figure(
        figsize=(8.5 + 4.2 * columns, 8.5), layout=ConstrainedLayoutEngine(w_pad=0.18, h_pad=0.12)
    )
    plan, tree = figure.subplots(1, 2, width_ratios=[8.5, 4.2 * columns])
    heading = f"{objects['scene'][0]}: {len(objects):,} objects, {len(relations):,} relations"
    figure.suptitle(heading, x=0.015, ha="left", size=15, weight="bold", color=_INK, parse_math=False)
    _draw_plan(plan, boxes, colours, supports, links[links["predicate"] == "close by"])
    _write_names(plan, boxes, names if len(names) <= _MOST_NAMED else list(map(_short, row)), colours)
    _draw_tree(tree, lines, columns, names, colours, supports.set_index("subject"))
    save_figure(figure, path, dpi=120)
    log.info("Drew the room in %s.", path)


def _colours(labels: pd.Series, boxes: Boxes) -> np.ndarray:
    """(n, 4): one colour a label; grey for the room itself."""
    palette = colormaps["tab10"]([0, 2, 4, 9, 6, 8, 5, 1, 3])
    code = pd.factorize(labels.where(labels != "", labels.index.astype(str)))[0]
    footprint_m2 = boxes.size_m[:, :2].prod(axis=1)
    grey = labels.str.casefold().isin(_STRUCTURE) | (labels == "") & (footprint_m2 > 8)
    return np.where(grey.to_numpy()[:, None], to_rgba(_GREY), palette[code % len(palette)])


def _draw_plan(
    axes: Axes, boxes: Boxes, colours: np.ndarray, supports: pd.DataFrame, close: pd.DataFrame
) -> None:
    """The floor plan: each footprint but the ceiling's, and a line for each of ``supports`` and ``close``."""
    footprint_m2, xy_m = boxes.size_m[:, :2].prod(axis=1), boxes.centre_m[:, :2]
    grey, order = (colours == to_rgba(_GREY)).all(axis=1), np.argsort(-footprint_m2)
    is_ceiling = (
        grey & (boxes.size_m[:, 2] < boxes.size_m[:, 1]) & (boxes.bottom_m > np.median(boxes.centre_m[:, 2]))
    )
    order = order[~is_ceiling[order]]
    is_upright = boxes.size_m[:, 2] > boxes.size_m[:, 1]
    faces = np.c_[colours[:, :3], np.where(grey, np.where(is_upright, 0.4, 0.05), 0.22)]
    footprints_m = boxes.footprints_m()[order]
    axes.add_collection(PolyCollection(footprints_m, fc=faces[order], ec=colours[order], lw=0.9))
    close = close[close["subject"] < close["object"]]
    # Supports by the floor, walls and ceiling would clutter the plan, so only the tree shows them.
    on_things = supports[~grey[supports["object"]]]
    for chosen, colour, style in ((close, _NEAR, (0, (2, 2))), (on_things, _SUPPORT, "-")):
        ends = xy_m[chosen[["subject", "object"]].to_numpy()]
        axes.add_collection(LineCollection(ends, colors=colour, linestyles=style, lw=1.3))
    axes.scatter(xy_m[~grey, 0], xy_m[~grey, 1], s=10, color=colours[~grey], zorder=3)
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale()
    axes.set_title("From above", loc="left", color=_INK)
    axes.set_xlabel("left  \u2190  x in metres  \u2192  right", color=_INK)
    axes.set_ylabel("front  \u2190  y in metres  \u2192  behind", color=_INK)
    axes.tick_params(colors=_GREY, labelsize=9)
    axes.spines[:].set_color("#d0d7de")
    handles = [
        Line2D([], [], color=_SUPPORT, label="rests on or in"),
        Line2D([], [], color=_NEAR, ls=(0, (2, 2)), label="close by"),
    ]
    above_plan: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.3}
    axes.legend(handles=handles, ncols=2, frameon=False, borderpad=0, **above_plan)


def _write_names(axes: Axes, boxes: Boxes, names: list[str], colours: np.ndarray) -> None:
    """Put each name in the nearest free place; one that finds none is left to the tree."""
    span_m = np.ptp(boxes.footprints_m().reshape(-1, 2), axis=0).max()
    letter_m, line_m = span_m / 100, span_m / 46
    taken = np.empty((0, 3))  # each written name's x, y and half width
    length_m, width_m, height_m = boxes.size_m.T
    is_slab = (colours == to_rgba(_GREY)).all(axis=1) & (height_m < width_m)
    for row in np.argsort(-length_m * width_m)[: _LINES_A_COLUMN * _MOST_COLUMNS]:
        x_m, half_m = boxes.centre_m[row, 0], (len(names[row]) + 1) * letter_m / 2
        for step in () if is_slab[row] else (0.7, -0.7, 1.7, -1.7, 2.7, -2.7):
            y_m = boxes.centre_m[row, 1] + step * line_m
            in_line = np.abs(taken[:, 1] - y_m) < 0.95 * line_m
            if not (in_line & (np.abs(taken[:, 0] - x_m) < taken[:, 2] + half_m)).any():
                taken = np.r_[taken, [[x_m, y_m, half_m]]]
                text = axes.text(x_m, y_m, names[row], ha="center", va="center", size=8.5, parse_math=False)
                text.set(
                    color=colours[row, :3] * 0.65,
                    path_effects=[withStroke(linewidth=2.2, foreground="white")],
                )
                break


def _tree(supports: pd.DataFrame, boxes: Boxes) -> list[tuple[int, int]]:
    """Each object's row and depth, in reading order: lowest first, and each followed by what it carries."""
    carried = supports.groupby("object")["subject"].agg(sorted)
    held = np.isin(np.arange(len(boxes.yaw_rad)), supports["subject"])
    # Supported objects are tried as roots last, so that only those in a cycle of supports become one.
    waiting = [(row, 0) for row in np.lexsort([boxes.top_m, held])[::-1].tolist()]
    depths: dict[int, int] = {}
    while waiting:
        row, depth = waiting.pop()
        if row not in depths:
            depths[row] = depth
            waiting += [(child, depth + 1) for child in reversed(carried.get(row, []))]
    return list(depths.items())


def _draw_tree(
    axes: Axes,
    lines: list[tuple[int, int]],
    columns: int,
    names: list[str],
    colours: np.ndarray,
    supports: pd.DataFrame,
) -> None:
    """The indented list of ``lines`` from :func:`_tree`, each with the predicate that holds it up."""
    shown = lines[: columns * _LINES_A_COLUMN]
    more = f" (the first {len(shown)} objects)" if len(shown) < len(lines) else ""
    axes.set_title(f"What supports what{more}", loc="left", color=_INK)
    height = -(-len(shown) // columns)
    axes.set(xlim=(0, columns), ylim=(max(height, 26) - 0.4, -0.8))
    axes.set_axis_off()
    last_at_depth: dict[int, tuple[int, int]] = {}
    for place, (row, depth) in enumerate(shown):
        column, y = divmod(place, height)
        x = column + 0.02 + 0.05 * min(depth, 5)
        last_at_depth[depth] = (column, y)
        if depth:
            parent_column, parent_y = last_at_depth[depth - 1]
            top = parent_y if parent_column == column else -0.6
            axes.plot([x - 0.05, x - 0.05, x], [top, y, y], color="#c4ccd4", lw=1, zorder=1)
            predicate, probability = supports.loc[row, ["predicate", "probability"]]
            relation = f"{predicate}  {probability:.2f}"
            axes.text(column + 0.95, y, relation, ha="right", va="center", size=9, color="#57606a")
        axes.plot(x, y, "o", color=colours[row], ms=6)
        axes.text(x + 0.03, y, names[row], va="center", size=9.5, color=_INK, parse_math=False)


def _short(text: str) -> str:
    """``text`` on one line, with its middle cut out if it is long."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 8]}\u2026{text[-7:]}"
