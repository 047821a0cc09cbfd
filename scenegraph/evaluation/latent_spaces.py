"""t-SNE pictures of the latent spaces of a prior and of the paper's model."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.indoor import PREDICATE_LABELS
from scenedata.options import option
from scenedata.pictures import save_figure
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import SceneGraphModel
from scenegraph.models.paper.model import PaperModel
from scenegraph.models.paper.networks import CountNetwork
from scenegraph.prior.autoencoder import Prior

_SHOWN_CLASSES = 16
_POINTS_PER_CLASS = 80


def draw_latent_space(
    trained: Prior | SceneGraphModel, export: Export, split: str, path: Path | str, seed: int
) -> None:
    """Draw a prior's object states and prototypes, or a model's predicate states stage by stage."""
    scenes = Scenes.from_export(export).in_split(split)
    if isinstance(trained, Prior):
        figure = _prior_figure(trained, scenes, seed)
    elif isinstance(trained, PaperModel) and not isinstance(trained.network, CountNetwork):
        figure = _model_figure(trained, trained.readable(scenes), seed)
    else:
        raise UserError(
            f"The method {trained.info.method} has no latent space to draw. "
            f"Give a prior, or a model trained with {option('method', 'knowledge')}."
        )
    handles = figure.axes[-1].get_legend_handles_labels()
    for text in figure.legend(*handles, loc="outside right center", markerscale=2, frameon=False).get_texts():
        text.set_parse_math(False)
    save_figure(figure, path, dpi=110)


def _prior_figure(prior: Prior, scenes: Scenes, seed: int) -> Figure:
    """The paper's Figure 5b: the objects' latent states, with their prototypes as stars."""
    classes = scenes.class_indices(list(prior.info.classes))
    rows = _balanced_sample(classes, seed)
    shown = np.unique(classes[rows])
    vectors = torch.cat([prior.object_latents(scenes)[rows], prior.network.object_prototypes.detach()[shown]])
    xy, names = _tsne(vectors, seed), np.array(list(prior.info.classes.values()))
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    axes = figure.add_subplot(title="t-SNE of the prior's object states; stars are prototypes")
    _scatter(axes, xy[: len(rows)], classes[rows], names)
    x, y = xy[len(rows) :].T
    axes.scatter(x, y, c=_colours(len(shown)), marker="*", s=220, edgecolors="black")
    return figure


@torch.no_grad()
def _model_figure(model: PaperModel, scenes: Scenes, seed: int) -> Figure:
    """The paper's Figure 6: pairs of one predicate, in PredCls, after the encoder and after each pass."""
    predicates = np.where(scenes.truth.sum(axis=1) == 1, scenes.truth.argmax(axis=1), -1)
    rows = _balanced_sample(predicates, seed)
    graphs = model.graphs(scenes, "predcls")
    encoded = [model.network.encoder(each.node_code, each.edge_code, each.edge_index)[1] for each in graphs]
    by_pass = zip(*model.passes(graphs, "predcls"), strict=True)
    stages = [encoded, *([batch.latent for batch in batches] for batches in by_pass)]
    figure = Figure(figsize=(4.5 * len(stages) + 2, 4.8), layout="constrained")
    titles = (f"encoded {model.info.input}", "after the graph network", "after fusing the prior")
    for axes, title, stage in zip(figure.subplots(1, len(stages)), titles, stages, strict=False):
        axes.set_title(title)
        _scatter(axes, _tsne(torch.cat(stage)[rows], seed), predicates[rows], np.array(PREDICATE_LABELS))
    return figure


def _balanced_sample(groups: np.ndarray, seed: int) -> np.ndarray:
    """Some rows of each of the commonest groups; -1 is no group."""
    shuffled = pd.Series(groups)[groups >= 0].sample(frac=1, random_state=seed)
    common = shuffled[shuffled.isin(shuffled.value_counts().index[:_SHOWN_CLASSES])]
    if len(common) < 5:
        raise UserError(f"t-SNE needs at least 5 examples, and this data has {len(common)}.")
    return common.groupby(common).head(_POINTS_PER_CLASS).index.to_numpy(copy=True)


def _tsne(vectors: torch.Tensor, seed: int) -> np.ndarray:
    tsne = TSNE(perplexity=min(30, len(vectors) - 1), init="random", random_state=seed)
    return tsne.fit_transform(vectors.numpy())


def _colours(count: int) -> np.ndarray:
    return colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)][:count])


def _scatter(axes: Axes, xy: np.ndarray, groups: np.ndarray, names: np.ndarray) -> None:
    shown = np.unique(groups)
    for group, colour in zip(shown, _colours(len(shown)), strict=True):
        axes.scatter(xy[groups == group, 0], xy[groups == group, 1], color=colour, s=9, label=names[group])
    axes.set(xticks=[], yticks=[])
