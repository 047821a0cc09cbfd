"""Adding an extract, a geocoder's replies or new settings to what a dataset's map graph was made from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pandas as pd

from kg.enrich import nominatim, triples
from kg.enrich.extract import read_extract
from kg.enrich.findings import SCHEMAS, Findings, merged
from kg.enrich.nearby import locate, nothing_covered, positions_of
from kg.enrich.tag_table import ANY_VALUE, TagTable, no_own_rows, tag_table
from kg.load.imported import refresh_ontology
from kg.load.linked import dataset_iri
from kg.store import record
from kg.store.change import Change
from kg.store.classes import catalogue
from kg.store.manifest import Graph
from kg.store.state import State
from scenedata.errors import UserError
from scenedata.report import log
from scenedata.tables import SceneTables

DEFAULT_RADIUS_M = 30.0
MAX_RADIUS_M = 1000.0


class ExtractUse(msgspec.Struct, frozen=True):
    """An extract, and the settings that it was read with."""

    path: str
    checksum: str
    radius_m: float
    selection: str
    """A digest of the tags that were sought."""
    frames: int
    """How many had a position; more may have been appended since."""


class Recipe(msgspec.Struct, frozen=True):
    """A map graph's options in the manifest."""

    extracts: tuple[ExtractUse, ...] = ()
    nominatim: str | None = None
    radius_m: float = DEFAULT_RADIUS_M


@dataclass(frozen=True)
class Additions:
    """What one command brings. Where it brings nothing, what the dataset had stays."""

    osm: Path | None = None
    radius_m: float | None = None
    own_rows: pd.DataFrame | None = None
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


def enrich_dataset(change: Change, name: str, additions: Additions) -> Enrichment:
    """Write the graph ``<name>/osm`` again, unless ``additions`` change nothing."""
    state = change.state
    tables, positions = placed_frames(state, name)
    old = state.manifest.graphs.get(f"{name}/osm")
    if old is None and additions.osm is None and additions.replies is None:
        raise UserError("Say where the map comes from: --osm FILE, or --nominatim URL --user-agent TEXT.")
    recipe = msgspec.convert(old.options, Recipe) if old else Recipe()
    classes, base = catalogue(state), state.manifest.base
    own_rows = record.read_table(state, old, "own-tags") if old else no_own_rows()
    own_rows = own_rows if additions.own_rows is None else additions.own_rows
    table = tag_table(own_rows, classes, base)
    replies = record.read_table(state, old, "replies") if old else _no_replies()
    replies = replies if additions.replies is None else additions.replies

    radius_m = additions.radius_m or recipe.radius_m
    reader = _Reader(positions, table, radius_m)
    extracts = {use: _kept(state, old, use) for use in recipe.extracts} if old else {}
    extracts = reader.updated(extracts, additions.osm)
    recipe = Recipe(tuple(extracts), additions.nominatim or recipe.nominatim, radius_m)
    contents = [table.rows, own_rows, replies]
    checksum = _digest(
        [
            state.manifest.graphs[name].checksum,
            [(use.checksum, use.radius_m, use.selection, use.frames) for use in extracts],
            [each.to_numpy().tolist() for each in contents],
            [recipe.nominatim, *(triples.rule(each).text for each in triples.RULES)],
        ]
    )
    if old is not None and old.checksum == checksum:
        return Enrichment(**old.details["counts"], triples=old.triples, changed=False)

    addressed = replies[replies["reply"] != nominatim.NO_ADDRESS]
    answered = nominatim.snapped(positions).reset_index().merge(addressed).set_index("frame_row")
    found = merged([nominatim.roads_in(answered["reply"]), *extracts.values()])
    if additions.own_rows is not None:
        _report_unmatched(own_rows, found)

    change.remove(f"{name}/osm")
    refresh_ontology(change)
    content = change.new_graph(indexed=state.manifest.graphs[name].indexed)
    content.keep_table("own-tags", own_rows)
    content.keep_table("replies", replies)
    for use, findings in extracts.items():
        for part, rows in findings.items():
            content.keep_table(f"{use.checksum}-{part}", rows)
    sources = [*(use.path for use in extracts), *filter(None, [recipe.nominatim])]
    writer = triples.MapWriter(dataset_iri(base, name), tables, found, answered, table)
    labels = [*(Path(use.path).name for use in extracts), *(["Nominatim"] if recipe.nominatim else [])]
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
        options=msgspec.json.decode(msgspec.json.encode(recipe)),
        details={"counts": counts},
    )
    return Enrichment(**counts, triples=change.add(wanted, content).triples, changed=True)


@dataclass(frozen=True)
class _Reader:
    """Reads extracts with the present settings."""

    positions: pd.DataFrame
    table: TagTable
    radius_m: float

    def updated(self, kept: dict[ExtractUse, Findings], added: Path | None) -> dict[ExtractUse, Findings]:
        """The extracts with ``added``. Those read with other settings are read again, if they remain."""
        new = None if added is None else self._use(added)
        extracts = {}
        for use, findings in kept.items():
            if (use.radius_m, use.selection, use.frames) == self._settings():
                extracts[use] = findings
                continue
            path = Path(new.path if new and new.checksum == use.checksum else use.path)
            if path.is_file() and (again := self._use(path)).checksum == use.checksum:
                extracts[again] = self._read(path)
            else:
                log.warning("%s is gone or changed, so its frames keep the earlier radius and tags.", path)
                extracts[use] = findings
        if new is None or any(use.checksum == new.checksum for use in extracts):
            return extracts
        found = self._read(Path(new.path))
        for use, findings in list(extracts.items()):
            if use.path == new.path and findings.covered["frame_row"].isin(found.covered["frame_row"]).all():
                log.info("%s has changed, and replaces its earlier version.", added)
                del extracts[use]
        return extracts | {new: found}

    def _settings(self) -> tuple[float, str, int]:
        return self.radius_m, _digest(self.table.selection()), len(self.positions)

    def _use(self, path: Path) -> ExtractUse:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return ExtractUse(str(path.absolute()), checksum, *self._settings())

    def _read(self, path: Path) -> Findings:
        log.info("Reading %s...", path)
        extract = read_extract(path, self.positions[["lon", "lat"]].to_numpy(), self.table)
        found = locate(extract, self.positions, self.table, self.radius_m)
        if found.covered.empty:
            raise nothing_covered(path, extract.box, self.positions)
        return found


def _kept(state: State, graph: Graph, use: ExtractUse) -> Findings:
    return Findings.of(
        **{part: record.read_table(state, graph, f"{use.checksum}-{part}") for part in SCHEMAS}
    )


def _no_replies() -> pd.DataFrame:
    return pd.DataFrame(columns=["point", "reply"], dtype="str")


def _report_unmatched(own_rows: pd.DataFrame, found: Findings) -> None:
    """A mistyped tag would otherwise pass in silence."""
    seen = set(zip(found.tags["key"], found.tags["value"], strict=True))
    seen |= {(key, ANY_VALUE) for key, _ in seen}
    rows = own_rows[own_rows["class"] != ""]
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
