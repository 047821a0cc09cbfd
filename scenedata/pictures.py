"""Picture files that a command writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from scenedata.errors import UserError
from scenedata.folders import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RASTER_ENDINGS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")
PLOT_ENDINGS = (*RASTER_ENDINGS, ".svg", ".svgz", ".pdf", ".eps", ".ps")


def check_picture_name(path: Path | str | None, endings: Sequence[str] = PLOT_ENDINGS) -> None:
    """Refuse a name whose ending is no picture format's. Call it before long work; None passes."""
    if path is not None and (Path(path).suffix.lower() not in endings or Path(path).is_dir()):
        raise UserError(f"{path} needs a picture's ending: {', '.join(endings)}.")


def save_figure(figure: "Figure", path: Path | str, dpi: int = 130) -> None:
    """Write a Matplotlib figure whole or not at all, in the format of the file's ending."""
    check_picture_name(path)
    with write_file(Path(path)) as draft:
        figure.savefig(draft, dpi=dpi)
