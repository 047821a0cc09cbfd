"""Giving a dataset's frames addresses and map features from OpenStreetMap."""

from kg.enrich.dataset import MAX_RADIUS_M, Enrichment, MapInputs, enrich_dataset, placed_frames
from kg.enrich.nominatim import NO_ADDRESS, NominatimServer, geocode, snapped
from kg.enrich.tag_table import read_user_tags
from kg.store.classes import known_classes
from kg.store.local import Store
from scenedata.errors import UserError
from scenedata.files import user_path
from scenedata.options import option
from scenedata.report import log
from scenekg.api.options import EnrichOptions
from scenekg.api.stores import writing

CACHE_NAME = "nominatim-cache.sqlite"


def enrich(store: Store, options: EnrichOptions) -> Enrichment:
    """Add an extract, or a Nominatim server's replies, to the dataset's map graph."""
    osm, cache = (None if path is None else user_path(path) for path in (options.osm, options.cache))
    radius_m = None if options.radius_m is None else float(options.radius_m)
    if osm is not None and not osm.is_file():
        raise UserError(f"There is no file {osm}.")
    if radius_m is not None and not 1 <= radius_m <= MAX_RADIUS_M:
        raise UserError(
            f"{option('radius_m')} must be between 1 and {MAX_RADIUS_M:g} metres, not {radius_m:g}."
        )
    server = None
    if options.nominatim is not None:
        server = NominatimServer.of(options.nominatim, options.user_agent, options.delay_s)
    elif given := [name for name in ("user_agent", "delay_s", "cache") if getattr(options, name) is not None]:
        raise UserError(
            f"{option(given[0])} goes with {option('nominatim', 'URL')}. There is no default server."
        )
    store.check_writable()
    with store.snapshot() as snapshot:
        _, positions = placed_frames(snapshot, options.name)
        base, tags = snapshot.manifest.base, options.tags
        own_rows = None if tags is None else read_user_tags(tags, known_classes(snapshot), base)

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
    additions = MapInputs(osm, radius_m, own_rows, server.url if server else None, replies)
    with writing(store) as change:
        return enrich_dataset(change, options.name, additions)
