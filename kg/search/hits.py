"""The results of a search: sorted, joined into clips, thinned, and laid out as a table or GeoJSON."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from kg.search.request import Search
from kg.store.manifest import Manifest
from scenedata.report import log


class Hit(NamedTuple):
    """A frame that meets a search. Hits sort by dataset, by sequence, and then in time."""

    dataset: str
    sequence: str
    frame_index: int
    frame: str
    previous_index: int | None
    """The ``frame_index`` of the frame before. In a thinned dataset it is not just one less."""
    lon_lat: tuple[float, float] | None
    accepted: frozenset[str] = frozenset()
    """The names of the searched classes that the frame holds only as accepted predictions."""

    @classmethod
    def of(cls, row: list[str], search: Search) -> "Hit":
        """Read a row of the search's query."""
        previous = int(row[4]) if search.clips and row[4] else None
        lon_lat = (float(row[-1]), float(row[-2])) if search.positions and row[-1] else None
        return cls(row[0], row[1], int(row[3] or 0), row[2], previous, lon_lat)


@dataclass(frozen=True)
class HitTable:
    """The rows to print. Each is a list of consecutive frames: just one, unless ``clips``."""

    rows: list[list[Hit]]
    clips: bool
    marks_accepted: bool
    """Whether there is a column ``accepted``: only if something in the store was accepted."""

    @classmethod
    def of(cls, hits: list[Hit], search: Search, manifest: Manifest) -> "HitTable":
        """Sort ``hits``, then apply ``clips``, ``per_sequence`` and ``limit``, in that order."""
        rows: list[list[Hit]] = []
        available = 0
        for _, in_sequence in groupby(sorted(hits), itemgetter(0, 1)):
            own: list[list[Hit]] = []
            for hit in in_sequence:
                if own and hit.previous_index == own[-1][-1].frame_index:
                    own[-1].append(hit)
                else:
                    own.append([hit])
            available += len(own)
            # Spread evenly, since neighbouring frames look alike.
            kept = min(len(own), search.per_sequence or len(own))
            rows += [own[number * len(own) // kept] for number in range(kept)]
        rows = rows[: search.limit]
        if len(rows) < available:
            unit = "clips" if search.clips else "frames"
            log.info("Listing %s of %s %s.", f"{len(rows):,}", f"{available:,}", unit)
        return cls(
            rows, search.clips, bool(manifest.of_kind("acceptance")) or any(hit.accepted for hit in hits)
        )

    def columns(self, *, positions: bool = False) -> dict[str, list[Any]]:
        """The table by column. A clip's ``frame``, and its position, are those of its first frame."""
        firsts = [frames[0] for frames in self.rows]
        table: dict[str, list[Any]] = {
            "dataset": [hit.dataset for hit in firsts],
            "sequence": [hit.sequence for hit in firsts],
            "frame": [hit.frame for hit in firsts],
        }
        if self.clips:
            table["last_frame"] = [frames[-1].frame for frames in self.rows]
            table["frames"] = list(map(len, self.rows))
        if positions:
            table["lat"] = [hit.lon_lat and hit.lon_lat[1] for hit in firsts]
            table["lon"] = [hit.lon_lat and hit.lon_lat[0] for hit in firsts]
        if self.marks_accepted:
            names = ({name for hit in frames for name in hit.accepted} for frames in self.rows)
            table["accepted"] = [", ".join(sorted(each)) for each in names]
        return table

    def geojson(self, table: dict[str, list[Any]]) -> dict[str, Any]:
        """A feature for each row of ``table``, which is :meth:`columns` or that with a row per image."""
        shapes = {(row[0].dataset, row[0].sequence, row[0].frame): _geometry(row) for row in self.rows}
        if unplaced := sum(shape is None for shape in shapes.values()):
            log.warning(
                "%s of %s hits have no position, so no geometry.", f"{unplaced:,}", f"{len(shapes):,}"
            )
        features = [
            {"type": "Feature", "geometry": shapes[row[:3]], "properties": dict(zip(table, row, strict=True))}
            for row in zip(*table.values(), strict=True)
        ]
        return {"type": "FeatureCollection", "features": features}


def _geometry(frames: list[Hit]) -> dict[str, Any] | None:
    points = [hit.lon_lat for hit in frames if hit.lon_lat]
    if len(points) > 1:
        return {"type": "LineString", "coordinates": points}
    return {"type": "Point", "coordinates": points[0]} if points else None
