"""Adding an extract, a geocoder's replies or new settings to what a dataset's map graph was made from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pandas as pd

from kg.enrich import nominatim, triples
from kg.enrich.extract import read_extract
from kg.enrich.nearby import locate, nothing_covered, positions_of
from kg.enrich.surroundings import SCHEMAS, Surroundings, merged
from kg.enrich.tag_table import ANY_VALUE, TagTable, no_user_tags, tag_table
from kg.load.linked import dataset_iri
from kg.load.rdf_graphs import refresh_ontology
from kg.store import record
from kg.store.change import Change
from kg.store.classes import known_classes
from kg.store.manifest import Graph
from kg.store.state import State
from scenedata.errors import UserError
from scenedata.report import log
from scenedata.tables import SceneTables

DEFAULT_RADIUS_M = 30.0
MAX_RADIUS_M = 1000.0


class ExtractInfo(msgspec.Struct, frozen=True):
    """An extract, and the settings that it was read with."""

    path: str
    checksum: str
    radius_m: float
    selection: str
    """A digest of the tags that were sought."""
    frames: int
    """How many had a position; more may have been appended since."""


class MapSettings(msgspec.Struct, frozen=True):
    """A map graph's options in the manifest."""

    extracts: tuple[ExtractInfo, ...] = ()
    nominatim: str | None = None
    radius_m: float = DEFAULT_RADIUS_M


@dataclass(frozen=True)
class MapInputs:
    """What one command brings. Where it brings nothing, what the dataset had stays."""

    osm: Path | None = None
    radius_m: float | None = None
    user_tags: pd.DataFrame | None = None
    nominatim: str | None = None
    replies: pd.DataFrame | None = None


@dataclass(frozen=True)
class Enrichment:
    """A dataset's map graph after a command: counts of frames, then of what the graph holds."""

    frames: int
    without_position: int
    outside: int
    """With a position, but with neither an extract nor an address from a server."""
    covered: int
    """By an extract, so that their map features are known."""
    with_address: int
    with_street: int
    features: int
    classes: int
    triples: int
    changed: bool


def placed_frames(state: State, name: str) -> tuple[SceneTables, pd.DataFrame]:
    """A dataset's sequences and frames, and the frames' positions, of which there must be some."""
    tables = record.read_tables(
        state, state.manifest.named(name, "dataset", "dataset"), ["sequences", "frames"]
    )
    positions = positions_of(tables.frames)
    if positions.empty:
        raise UserError(
            f"None of the {len(tables.frames):,} frames of {name!r} has a position, so no map applies. "
            "A table gives positions in the columns lat and lon."
        )
    return tables, positions


def enrich_dataset(change: Change, name: str, inputs: MapInputs) -> Enrichment:
    """Write the graph ``<name>/osm`` again, unless ``inputs`` change nothing."""
    state = change.state
    tables, positions = placed_frames(state, name)
    old = state.manifest.graphs.get(f"{name}/osm")
    if old is None and inputs.osm is None and inputs.replies is None:
        raise UserError("Say where the map comes from: --osm FILE, or --nominatim URL --user-agent TEXT.")
    settings = msgspec.convert(old.options, MapSettings) if old else MapSettings()
    classes, base = known_classes(state), state.manifest.base
    user_tags = record.read_table(state, old, "own-tags") if old else no_user_tags()
    user_tags = user_tags if inputs.user_tags is None else inputs.user_tags
    table = tag_table(user_tags, classes, base)
    replies = record.read_table(state, old, "replies") if old else _no_replies()
    replies = replies if inputs.replies is None else inputs.replies

    radius_m = inputs.radius_m or settings.radius_m
    reader = _ExtractReader(positions, table, radius_m)
    extracts = {use: _kept(state, old, use) for use in settings.extracts} if old else {}
    extracts = reader.updated(extracts, inputs.osm)
    settings = MapSettings(tuple(extracts), inputs.nominatim or settings.nominatim, radius_m)
    contents = [table.rows, user_tags, replies]
    checksum = _digest(
        [
            state.manifest.graphs[name].checksum,
            [(use.checksum, use.radius_m, use.selection, use.frames) for use in extracts],
            [each.to_numpy().tolist() for each in contents],
            [settings.nominatim, *(triples.rule(each).text for each in triples.RULES)],
        ]
    )
    if old is not None and old.checksum == checksum:
        return Enrichment(**old.details["counts"], triples=old.triples, changed=False)

    addressed = replies[replies["reply"] != nominatim.NO_ADDRESS]
    answered = nominatim.snapped(positions).reset_index().merge(addressed).set_index("frame_row")
    found = merged([nominatim.roads_in(answered["reply"]), *extracts.values()])
    if inputs.user_tags is not None:
        _report_unmatched(user_tags, found)

    change.remove(f"{name}/osm")
    refresh_ontology(change)
    content = change.new_graph(indexed=state.manifest.graphs[name].indexed)
    content.keep_table("own-tags", user_tags)
    content.keep_table("replies", replies)
    for use, surroundings in extracts.items():
        for part, rows in surroundings.items():
            content.keep_table(f"{use.checksum}-{part}", rows)
    sources = [*(use.path for use in extracts), *filter(None, [settings.nominatim])]
    writer = triples.MapWriter(dataset_iri(base, name), tables, found, answered, table)
    labels = [*(Path(use.path).name for use in extracts), *(["Nominatim"] if settings.nominatim else [])]
    counts = {
        "frames": len(tables.frames),
        "without_position": len(tables.frames) - len(positions),
        "outside": len(positions.index.difference(found.covered["frame_row"]).difference(answered.index)),
        "covered": len(found.covered),
    } | writer.write(content, labels)
    wanted = Graph(
        name=f"{name}/osm",
        kind="osm",
        checksum=checksum,
        depends_on=(name,),
        source=", ".join(sources),
        licence=triples.CREDIT,
        options=msgspec.json.decode(msgspec.json.encode(settings)),
        details={"counts": counts},
    )
    return Enrichment(**counts, triples=change.add(wanted, content).triples, changed=True)


@dataclass(frozen=True)
class _ExtractReader:
    """Reads extracts with the present settings."""

    positions: pd.DataFrame
    table: TagTable
    radius_m: float

    def updated(
        self, kept: dict[ExtractInfo, Surroundings], added: Path | None
    ) -> dict[ExtractInfo, Surroundings]:
        """The extracts with ``added``. Those read with other settings are read again, if they remain."""
        new = None if added is None else self._use(added)
        extracts = {}
        for use, surroundings in kept.items():
            if (use.radius_m, use.selection, use.frames) == self._settings():
                extracts[use] = surroundings
                continue
            path = Path(new.path if new and new.checksum == use.checksum else use.path)
            if path.is_file() and (again := self._use(path)).checksum == use.checksum:
                extracts[again] = self._read(path)
            else:
                log.warning("%s is gone or changed, so its frames keep the earlier radius and tags.", path)
                extracts[use] = surroundings
        if new is None or any(use.checksum == new.checksum for use in extracts):
            return extracts
        found = self._read(Path(new.path))
        for use, surroundings in list(extracts.items()):
            if (
                use.path == new.path
                and surroundings.covered["frame_row"].isin(found.covered["frame_row"]).all()
            ):
                log.info("%s has changed, and replaces its earlier version.", added)
                del extracts[use]
        return extracts | {new: found}

    def _settings(self) -> tuple[float, str, int]:
        return self.radius_m, _digest(self.table.selection()), len(self.positions)

    def _use(self, path: Path) -> ExtractInfo:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return ExtractInfo(str(path.absolute()), checksum, *self._settings())

    def _read(self, path: Path) -> Surroundings:
        log.info("Reading %s...", path)
        extract = read_extract(path, self.positions[["lon", "lat"]].to_numpy(), self.table)
        found = locate(extract, self.positions, self.table, self.radius_m)
        if found.covered.empty:
            raise nothing_covered(path, extract.box, self.positions)
        return found


def _kept(state: State, graph: Graph, use: ExtractInfo) -> Surroundings:
    return Surroundings.of(
        **{part: record.read_table(state, graph, f"{use.checksum}-{part}") for part in SCHEMAS}
    )


def _no_replies() -> pd.DataFrame:
    return pd.DataFrame(columns=["point", "reply"], dtype="str")


def _report_unmatched(user_tags: pd.DataFrame, found: Surroundings) -> None:
    """A mistyped tag would otherwise pass in silence."""
    seen = set(zip(found.tags["key"], found.tags["value"], strict=True))
    seen |= {(key, ANY_VALUE) for key, _ in seen}
    rows = user_tags[user_tags["class"] != ""]
    unmatched = [
        f"{key}={value}"
        for key, value in zip(rows["key"], rows["value"], strict=True)
        if (key, value) not in seen
    ]
    if unmatched:
        more = f" and {len(unmatched) - 10:,} more" if len(unmatched) > 10 else ""
        log.warning("Nothing near a frame has the tag %s%s.", ", ".join(map(repr, unmatched[:10])), more)


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
