"""Picture files that a command writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from scenedata.errors import UserError
from scenedata.files import user_path
from scenedata.folders import check_output, write_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RASTER_ENDINGS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")
PLOT_ENDINGS = (*RASTER_ENDINGS, ".svg", ".svgz", ".pdf", ".eps", ".ps")


def check_picture(path: Path | str | None, endings: Sequence[str] = PLOT_ENDINGS, *, replace: bool) -> None:
    """Refuse an ending that is no picture format's, or a user's own file. Call it before long work."""
    if path is not None:
        if Path(path).suffix.lower() not in endings:
            raise UserError(f"{path} needs a picture's ending: {', '.join(endings)}.")
        check_output(user_path(path), replace=replace)


def save_figure(figure: "Figure", path: Path | str, dpi: int = 130) -> None:
    """Write a Matplotlib figure whole or not at all, where :func:`check_picture` has allowed it."""
    with write_output(user_path(path)) as draft:
        figure.savefig(draft, dpi=dpi)
