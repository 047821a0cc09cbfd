"""The contact sheet: one picture of many hits' camera images."""

import math
from pathlib import Path

import pandas as pd
from PIL import Image, ImageDraw, ImageFont, ImageOps

from scenedata.errors import UserError
from scenedata.folders import write_output
from scenedata.options import option
from scenedata.report import log

MAX_TILES = 60
_MAX_COLUMNS = 6
_TILE_WIDTH_PX = 320
_CAPTION_PX = 34
_GAP_PX = 6


def write_sheet(images: pd.DataFrame, path: Path) -> None:
    """Draw the first rows of :func:`scenekg.pictures.images.with_images` as captioned tiles."""
    if images.empty:
        log.warning("There is no image to show, so %s is not written.", path)
        return
    shown = images.head(MAX_TILES)
    pictures = [_thumbnail(filepath) for filepath in shown["filepath"]]
    heights_px = [picture.height for picture in pictures if picture]
    if not heights_px:
        raise UserError(
            f"None of the images for {path} could be read (first: {shown['filepath'].iloc[0]}). "
            f"Say where they are with {option('media_root')}."
        )
    if unread := len(pictures) - len(heights_px):
        log.warning("%d of the sheet's %d images could not be read.", unread, len(pictures))

    columns, height_px = min(len(pictures), _MAX_COLUMNS), max(heights_px)
    step_x, step_y = _TILE_WIDTH_PX + _GAP_PX, height_px + _CAPTION_PX + _GAP_PX
    size = (columns * step_x + _GAP_PX, math.ceil(len(pictures) / columns) * step_y + _GAP_PX)
    sheet = Image.new("RGB", size, "white")
    for number, (picture, row) in enumerate(zip(pictures, shown.fillna("").itertuples(), strict=True)):
        tile = _tile(picture, height_px, f"{row.dataset}  {row.sequence}  {row.camera}\n{row.frame}")
        sheet.paste(tile, (_GAP_PX + number % columns * step_x, _GAP_PX + number // columns * step_y))
    with write_output(path) as draft:
        sheet.save(draft)
    rest = f" of {len(images):,}; choose with {option('per_sequence')} or {option('cameras')}"
    log.info("Wrote %s with %d images%s.", path, len(shown), rest if len(images) > len(shown) else "")


def _thumbnail(filepath: str) -> Image.Image | None:
    try:
        with Image.open(filepath) as picture:
            picture.draft("RGB", (_TILE_WIDTH_PX, _TILE_WIDTH_PX))  # a JPEG decodes faster at a small size
            return ImageOps.contain(ImageOps.exif_transpose(picture).convert("RGB"), (_TILE_WIDTH_PX,) * 2)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _tile(picture: Image.Image | None, height_px: int, caption: str) -> Image.Image:
    tile = Image.new("RGB", (_TILE_WIDTH_PX, height_px + _CAPTION_PX), "whitesmoke")
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(13)
    if picture:
        tile.paste(picture, ((_TILE_WIDTH_PX - picture.width) // 2, (height_px - picture.height) // 2))
    else:
        draw.text((_TILE_WIDTH_PX / 2, height_px / 2), "cannot be read", "firebrick", font, anchor="mm")
    draw.text((3, height_px + 1), caption, "black", font, spacing=2)
    return tile
