"""The heat map of how often classes share a frame."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kg.export import stats
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.pictures import save_figure

MOST_CLASSES = 45


def plot_cooccurrence(export: Export, path: Path) -> None:
    """Draw row-normalised co-occurrence for the commonest classes, in the format of the file's ending."""
    classes = stats.commonest_classes(export)
    if classes.empty:
        raise UserError("There are no frames with classes to draw.")
    shown = stats.cooccurrence(export, classes[:MOST_CLASSES])
    side_in = 3.5 + 0.3 * len(shown)
    figure = Figure(figsize=(side_in + 1, side_in), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shown, cmap="Blues", vmin=0, vmax=1)
    text: dict[str, Any] = {"fontsize": 9, "parse_math": False}
    axes.set_xticks(range(len(shown)), shown.columns, rotation=60, ha="right", rotation_mode="anchor", **text)
    axes.set_yticks(range(len(shown)), shown.index, **text)
    for row, values in enumerate(shown.to_numpy()):
        for column, share in enumerate(values):
            if share >= 0.005:
                colour = "white" if share > 0.55 else "black"
                axes.text(
                    column, row, f"{100 * share:.0f}", ha="center", va="center", fontsize=7, color=colour
                )
    cut = f"\n(the {len(shown)} commonest of {len(classes):,} classes)" if len(shown) < len(classes) else ""
    axes.set_title(f"Frames with the row's class that also hold the column's, %{cut}", fontsize=11)
    figure.colorbar(image, shrink=0.6, format=lambda share, _: f"{share:.0%}")
    save_figure(figure, path)
