"""Camera images: only those that the store names, and only from their dataset's media folder."""

from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

from kg.store.local import Store
from kg.store.manifest import LOADED_KINDS, Manifest, read_manifest
from scenedata.errors import UserError
from scenedata.options import option
from scenekg.pictures.images import roots_by_dataset
from scenekg.server.settings import Settings
from scenekg.server.site import NotFound, Site, node

router = APIRouter(include_in_schema=False)

# No SVG, which can carry script.
_MEDIA_TYPES = {
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".png": "image/png",
    ".webp": "image/webp",
    ".gif": "image/gif",
    ".bmp": "image/bmp",
}


@router.get("/image")
async def image(request: Request, iri: str) -> FileResponse:
    """The file of a ``dso:Image``."""
    site, subject = Site.of(request), node(iri)
    (found,) = await site.select(
        f"""SELECT ?path ?dataset {{
          {subject} dso:path ?path . ?frame dso:hasImage {subject}
          LATERAL {{ ?frame dso:inDataset ?source }} LATERAL {{ ?source rdfs:label ?dataset }}
        }} LIMIT 1"""
    )
    for row in found:
        if file := image_file(site.store.manifest(), site.settings, row["dataset"], row["path"]):
            return FileResponse(file, media_type=_MEDIA_TYPES[Path(row["path"]).suffix.lower()])
    raise NotFound("There is no such image in its dataset's media folder.")


def check_roots(store: Store, settings: Settings) -> None:
    """Refuse a ``--media-root`` that names no dataset, or no folder."""
    manifest = read_manifest(store.path) or Manifest()
    for folder in _moved(manifest, settings).values():
        if not folder.is_dir():
            raise UserError(f"{option('media_roots')}: there is no folder {folder}.")


def image_file(manifest: Manifest, settings: Settings, dataset: str, path: str) -> Path | None:
    """The file for a ``dso:path``, if it is a picture and, with links followed, lies in the media folder."""
    graph = manifest.graphs.get(dataset)
    loaded_root = graph.details.get("reader", {}).get("media_root") if graph else None
    with suppress(UserError, OSError, ValueError, RuntimeError):  # a dataset gone, or no possible path
        if root := _moved(manifest, settings).get(dataset, loaded_root):
            root = Path(root).resolve()
            file = (root / path.removeprefix(f"{loaded_root}/")).resolve()
            if file.is_relative_to(root) and Path(path).suffix.lower() in _MEDIA_TYPES and file.is_file():
                return file
    return None


def _moved(manifest: Manifest, settings: Settings) -> dict[str, Path]:
    return roots_by_dataset(settings.media_roots, [graph.name for graph in manifest.of_kind(*LOADED_KINDS)])
