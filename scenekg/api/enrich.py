"""Giving a dataset's frames addresses and map features from OpenStreetMap."""

from pathlib import Path

from kg.enrich.dataset import MAX_RADIUS_M, Enrichment, MapInputs, enrich_dataset, placed_frames
from kg.enrich.nominatim import NO_ADDRESS, NominatimServer, geocode, snapped
from kg.enrich.tag_table import read_user_tags
from kg.store.classes import known_classes
from kg.store.local import Store
from scenedata.errors import UserError
from scenedata.report import log
from scenekg.api.stores import writing

CACHE_NAME = "nominatim-cache.sqlite"


def enrich(
    store: Store,
    name: str,
    *,
    osm: Path | str | None = None,
    nominatim: str | None = None,
    user_agent: str | None = None,
    radius_m: float | None = None,
    tags: Path | str | None = None,
    delay_s: float | None = None,
    cache: Path | str | None = None,
) -> Enrichment:
    """Add the extract ``osm``, or the replies of the server ``nominatim``, to the graph ``<name>/osm``.

    ``radius_m`` (at first 30) and the tag table ``tags`` are kept for later calls, and apply to earlier
    extracts too. ``delay_s`` spaces requests, whose replies go to ``cache``, by default in the store.
    """
    osm, tags, cache = (None if path is None else Path(path).expanduser() for path in (osm, tags, cache))
    if osm is not None and not osm.is_file():
        raise UserError(f"There is no file {osm}.")
    if radius_m is not None and not 1 <= radius_m <= MAX_RADIUS_M:
        raise UserError(f"--radius must be between 1 and {MAX_RADIUS_M:g} metres, not {radius_m:g}.")
    if nominatim is None and any(option is not None for option in (user_agent, delay_s, cache)):
        raise UserError(
            "--user-agent, --delay and --cache go with --nominatim URL. There is no default server."
        )
    server = None if nominatim is None else NominatimServer.of(nominatim, user_agent, delay_s)
    with store.snapshot() as snapshot:
        _, positions = placed_frames(snapshot, name)
        user_tags = (
            None if tags is None else read_user_tags(tags, known_classes(snapshot), snapshot.manifest.base)
        )

    replies = None
    if server is not None:  # before the write, so that hours of requests keep no other writer waiting
        replies = geocode(server, snapped(positions).unique().tolist(), cache or store.path / CACHE_NAME)
        if (replies["reply"] == NO_ADDRESS).all():
            log.warning(
                "%s has no address for any frame, such as %s. "
                "Its data may be of another area, or latitude and longitude may be swapped.",
                server.url,
                replies["point"].iloc[0],
            )
    radius_m = None if radius_m is None else float(radius_m)
    additions = MapInputs(osm, radius_m, user_tags, server.url if server else None, replies)
    with writing(store) as change:
        return enrich_dataset(change, name, additions)
