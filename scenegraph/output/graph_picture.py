"""A picture of one sub-scene's predicted graph, against its annotations."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from scenedata.indoor import PREDICATE_LABELS
from scenedata.pictures import save_figure
from scenedata.report import log
from scenegraph.data.scenes import Scenes

_BEND = 0.12
_EDGE_COLOURS = {"predicted and annotated": "tab:green", "predicted only": "tab:blue", "missed": "tab:orange"}


def draw_graph(scene: Scenes, objects: pd.DataFrame, relations: pd.DataFrame, path: Path | str) -> None:
    """Draw one sub-scene's predicted ``objects`` and ``relations`` against its annotations."""
    instance = scene.objects["instance"].to_numpy()
    annotated = {(instance[s], PREDICATE_LABELS[p], instance[o]) for s, p, o in scene.triplets}
    predicted = list(relations[["subject", "predicate", "object"]].itertuples(index=False, name=None))
    both, only, missed = _EDGE_COLOURS.values()
    edges: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for triplet in [*predicted, *sorted(annotated.difference(predicted))]:
        colour = missed if triplet not in predicted else both if triplet in annotated else only
        edges.setdefault((triplet[0], triplet[2]), []).append((triplet[1], colour))

    figure = Figure(figsize=(10, 10), layout="constrained")
    axes = figure.add_subplot(xlim=(-1.2, 1.2), ylim=(-1.15, 1.15), aspect="equal")
    axes.set_axis_off()
    axes.set_title(objects["scene"].iloc[0], parse_math=False)
    angles = np.linspace(0, 2 * np.pi, len(instance), endpoint=False)
    place = dict(zip(instance, np.column_stack([np.sin(angles), np.cos(angles)]), strict=True))
    for row in objects.itertuples():
        right = row.label == row.annotated
        text = f"{row.label} {row.instance}" + ("" if right else f"\n(annotated: {row.annotated})")
        box = {"boxstyle": "round,pad=0.5", "fc": "honeydew" if right else "moccasin", "ec": "0.4"}
        x, y = place[row.instance]
        axes.text(x, y, text, ha="center", va="center", bbox=box, zorder=4, parse_math=False)
    for (subject, target), labels in edges.items():
        _draw_edge(axes, place[subject], place[target], labels)
    handles = [Line2D([], [], color=colour, label=name) for name, colour in _EDGE_COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    save_figure(figure, path, dpi=110)
    log.info("Drew %s in %s.", objects["scene"].iloc[0], path)


def _draw_edge(axes: Axes, start: np.ndarray, end: np.ndarray, labels: list[tuple[str, str]]) -> None:
    """One bent arrow, with a line of text for each of its predicates."""
    arrow = FancyArrowPatch(tuple(start), tuple(end), arrowstyle="-|>", shrinkA=28, shrinkB=28)
    arrow.set(connectionstyle=f"arc3,rad={_BEND}", mutation_scale=14, color=labels[0][1], alpha=0.7)
    axes.add_patch(arrow)
    # The text sits on the arrow's Bezier curve, short of its middle, where opposite arrows would meet.
    dx, dy = end - start
    control = (start + end) / 2 + _BEND * np.array([dy, -dx])
    along = 0.38
    spot = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
    box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85}
    for line, (text, colour) in enumerate(labels):
        y = spot[1] + 0.033 * ((len(labels) - 1) / 2 - line)
        axes.text(spot[0], y, text, color=colour, size=8, ha="center", va="center", bbox=box)
