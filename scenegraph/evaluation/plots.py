"""Pictures: a scene's graph, t-SNE of the latent spaces, and the gain by predicate."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from scenedata.errors import UserError, unknown
from scenedata.folders import write_file
from scenedata.indoor import PREDICATE_LABELS
from scenegraph.data.scenes import Scenes
from scenegraph.models.paper.model import Model
from scenegraph.models.paper.networks import CountNetwork
from scenegraph.prior.autoencoder import Prior

_SHOWN_CLASSES = 16
_POINTS_PER_CLASS = 80
_BEND = 0.12
_EDGE_COLOURS = {"predicted and annotated": "tab:green", "predicted only": "tab:blue", "missed": "tab:orange"}


def check_picture(path: Path) -> None:
    """Refuse a file ending that names no picture format. Call it before long work."""
    formats = FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise unknown("picture format", path.suffix[1:], formats)


def draw_graph(scene: Scenes, objects: pd.DataFrame, relations: pd.DataFrame, path: Path) -> None:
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
        box = {
            "boxstyle": "round,pad=0.5",
            "facecolor": "honeydew" if right else "moccasin",
            "edgecolor": "0.4",
        }
        x, y = place[row.instance]
        axes.text(x, y, text, ha="center", va="center", bbox=box, zorder=4, parse_math=False)
    for (subject, target), labels in edges.items():
        _draw_edge(axes, place[subject], place[target], labels)
    handles = [Line2D([], [], color=colour, label=name) for name, colour in _EDGE_COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    _save(figure, path)


def draw_prior(prior: Prior, scenes: Scenes, path: Path, seed: int) -> None:
    """The paper's Figure 5b: the objects' latent states, with their prototypes as stars."""
    classes = scenes.class_indices(list(prior.info.classes))
    rows = _balanced_sample(classes, seed)
    shown = np.unique(classes[rows])
    vectors = torch.cat([prior.object_latents(scenes)[rows], prior.network.object_prototypes.detach()[shown]])
    xy, names = _tsne(vectors, seed), np.array(list(prior.info.classes.values()))
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    axes = figure.add_subplot(title="t-SNE of the prior's object states; stars are prototypes")
    _scatter(axes, xy[: len(rows)], classes[rows], names)
    axes.scatter(
        xy[len(rows) :, 0], xy[len(rows) :, 1], c=_colours(len(shown)), marker="*", s=220, edgecolors="black"
    )
    _legend(figure, axes)
    _save(figure, path)


@torch.no_grad()
def draw_model(model: Model, scenes: Scenes, path: Path, seed: int) -> None:
    """The paper's Figure 6: pairs of one predicate, in PredCls, after the encoder and after each pass."""
    if isinstance(model.network, CountNetwork):
        raise UserError(f"The method {model.info.method} has no latent space to draw.")
    predicates = np.where(scenes.truth.sum(axis=1) == 1, scenes.truth.argmax(axis=1), -1)
    rows = _balanced_sample(predicates, seed)
    graphs = model.graphs(scenes, "predcls")
    stages = [
        [model.network.encoder(graph.node_code, graph.edge_code, graph.edge_index)[1] for graph in graphs]
    ]
    stages += [
        [out.latent for out in batches] for batches in zip(*model.passes(graphs, "predcls"), strict=True)
    ]
    figure = Figure(figsize=(4.5 * len(stages) + 2, 4.8), layout="constrained")
    titles = (f"encoded {model.info.input}", "after the graph network", "after fusing the prior")
    for axes, title, stage in zip(figure.subplots(1, len(stages)), titles, stages, strict=False):
        axes.set_title(title)
        _scatter(axes, _tsne(torch.cat(stage)[rows], seed), predicates[rows], np.array(PREDICATE_LABELS))
    _legend(figure, axes)
    _save(figure, path)


def draw_gain(gains: pd.DataFrame, path: Path, k: int) -> None:
    """The paper's Figure 7: each predicate's gain in recall, above how often it occurs."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True)
    about = gains.iloc[0]
    upper.set(
        title=f"{about['task']}, rule {about['rule']}, {about['input']}", ylabel=f"gain in R@{k}, points"
    )
    upper.bar(gains["predicate"], gains["gain"], color=np.where(gains["gain"] < 0, "tab:orange", "tab:green"))
    upper.axhline(0, color="black", linewidth=0.8)
    lower.bar(gains["predicate"], gains["triplets"], color="0.6", log=True)
    lower.set_ylabel(f"triplets in {about['split']}")
    lower.tick_params(axis="x", labelrotation=90)
    _save(figure, path)


def _draw_edge(axes: Axes, start: np.ndarray, end: np.ndarray, labels: list[tuple[str, str]]) -> None:
    """One bent arrow, with a line of text for each of its predicates."""
    style: dict[str, Any] = {
        "arrowstyle": "-|>",
        "mutation_scale": 14,
        "shrinkA": 28,
        "shrinkB": 28,
        "alpha": 0.7,
    }
    axes.add_patch(
        FancyArrowPatch(
            tuple(start), tuple(end), connectionstyle=f"arc3,rad={_BEND}", color=labels[0][1], **style
        )
    )
    dx, dy = end - start
    control = (start + end) / 2 + _BEND * np.array([dy, -dx])
    along = 0.38
    spot = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
    box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85}
    for line, (text, colour) in enumerate(labels):
        y = spot[1] + 0.033 * ((len(labels) - 1) / 2 - line)
        axes.text(spot[0], y, text, color=colour, size=8, ha="center", va="center", bbox=box)


def _balanced_sample(groups: np.ndarray, seed: int) -> np.ndarray:
    """Some rows of each of the commonest groups; -1 is no group."""
    shuffled = pd.Series(groups)[groups >= 0].sample(frac=1, random_state=seed)
    common = shuffled[shuffled.isin(shuffled.value_counts().index[:_SHOWN_CLASSES])]
    if len(common) < 5:
        raise UserError(f"t-SNE needs at least 5 examples, and this data has {len(common)}.")
    return common.groupby(common).head(_POINTS_PER_CLASS).index.to_numpy(copy=True)


def _tsne(vectors: torch.Tensor, seed: int) -> np.ndarray:
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, len(vectors) - 1), init="random", random_state=seed).fit_transform(
        vectors.numpy()
    )


def _colours(count: int) -> np.ndarray:
    return colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)][:count])


def _scatter(axes: Axes, xy: np.ndarray, groups: np.ndarray, names: np.ndarray) -> None:
    shown = np.unique(groups)
    for group, colour in zip(shown, _colours(len(shown)), strict=True):
        axes.scatter(xy[groups == group, 0], xy[groups == group, 1], color=colour, s=9, label=names[group])
    axes.set(xticks=[], yticks=[])


def _legend(figure: Figure, axes: Axes) -> None:
    legend = figure.legend(
        *axes.get_legend_handles_labels(), loc="outside right center", markerscale=2, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _save(figure: Figure, path: Path) -> None:
    with write_file(path) as scratch:
        figure.savefig(scratch, dpi=110)
