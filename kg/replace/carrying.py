"""Writing a dataset's detections and map data again from their stored tables, after it was loaded again."""

from dataclasses import replace

import msgspec
import pandas as pd

from kg.load.batches import Batch, InProcess
from kg.load.dataset import Draft, write_dataset
from kg.load.stored import StoredDataset
from kg.replace.impact import Outdated
from kg.store import record
from kg.store.change import Change
from kg.store.state import State
from scenedata.tables import EGO_POSE, FRAME_KEY, SceneTables, row_of, rows_in, typed

_OWN_COLUMNS = [*FRAME_KEY, "iri", "has_pose"]


def carry_over(change: Change, before: State, datasets: list[Outdated]) -> None:
    """Restore what still holds of ``datasets``: the first, which is written already, and its detections."""
    for outdated in datasets:
        if outdated.is_whole:
            continue
        if outdated is not datasets[0]:
            _match_anew(change, StoredDataset(before, outdated.graph), outdated)
        if old_map := before.manifest.graphs.get(f"{outdated.graph.name}/osm"):
            from kg.enrich.dataset import carry_map  # a plain load needs no geometry libraries

            carry_map(change, before, old_map, outdated.frames_that("loses_map"))


def _match_anew(change: Change, stored: StoredDataset, outdated: Outdated) -> None:
    """Write stored detections onto the frames that the annotated dataset now has, and match their boxes."""
    old = stored.graph
    annotated = change.manifest.graphs[old.depends_on[0]]
    new = record.read_tables(change.state, annotated, ["frames", "images"])
    former = StoredDataset(stored.state, stored.state.manifest.graphs[annotated.name]).source
    shares_images = stored.source.media_root == former.media_root
    root = new.source.media_root if shares_images else stored.source.media_root
    lost, batches = outdated.frames_that("loses_detections"), []
    for tables in stored.as_read(stored.sequences):
        if not (holds := row_of(tables.frames, lost, FRAME_KEY) < 0).all():
            tables = tables.with_frames(holds)
        if len(tables.frames):
            images = rows_in(new.images, tables.frames, FRAME_KEY)
            tables = replace(
                tables,
                frames=_as_annotated(tables.frames, new),
                images=images if shares_images and len(images) else tables.images,
                source=replace(tables.source, media_root=root),
            )
            batches.append(Batch.of(tables))
    draft = Draft.again(stored, batches, replace(stored.source, media_root=root), annotated.checksum)
    if not outdated.sequences:
        draft = replace(draft, graph=msgspec.structs.replace(draft.graph, earlier=old.succeeded()))
    write_dataset(change, draft, InProcess(), indexed=old.indexed)


def _as_annotated(frames: pd.DataFrame, annotated: SceneTables) -> pd.DataFrame:
    """Detections' frames with the times, positions and poses that the annotated frames now have."""
    theirs = annotated.frames.iloc[row_of(frames, annotated.frames, FRAME_KEY)].reset_index(drop=True)
    # A table of detections may bring the pose and clock that its annotated dataset lacks.
    lacking = [name for name in (*EGO_POSE, "elapsed_s") if theirs[name].isna().all()]
    return typed("frames", frames.assign(**dict(theirs.drop(columns=[*_OWN_COLUMNS, *lacking]).items())))
