"""Loading a source under a name, in place of an earlier load, so that all work that still holds stays."""

from collections.abc import Collection, Sequence
from dataclasses import replace as replaced
from pathlib import Path
from uuid import uuid4

import msgspec

from kg.load.batches import Batch, InProcess, Runner
from kg.load.dataset import Draft, write_dataset
from kg.load.names import earlier_load
from kg.load.options import LoadOptions
from kg.load.respelled import ambiguous, respellings
from kg.load.stored import StoredDataset
from kg.replace.carrying import carry_over
from kg.replace.differences import Differences, compare
from kg.replace.impact import Impact, Outdated
from kg.replace.removal import make_room, replacing_consent
from kg.store.change import Change
from kg.store.losses import Loss, share
from kg.store.manifest import Graph
from scenedata.errors import UserError
from scenedata.options import option
from scenedata.report import listing, log
from scenedata.tables import SceneTables


def load_dataset(
    change: Change, tables: SceneTables, name: str, options: LoadOptions, *, replace: bool
) -> Graph:
    """Load ``tables`` as the dataset ``name``, in place of an earlier load of it."""
    return load_batches(change, [Batch.of(tables)], name, options, InProcess(), replace=replace)


def load_batches(
    change: Change,
    batches: Sequence[Batch],
    name: str,
    options: LoadOptions,
    runner: Runner,
    *,
    replace: bool,
    indexed: bool | None = None,
) -> Graph:
    """As :func:`load_dataset`, for a source in batches. ``indexed`` is by default as before, or True."""
    old = earlier_load(change.manifest, name)
    if options.detections_of in [graph.name for graph in change.manifest.derived_from(name)]:
        raise UserError(
            f"{options.detections_of} is itself detections of {name}; give another {option('name')}."
        )
    draft = Draft.of(change.state, batches, name, options)
    if old is None or old.kind != "dataset":
        make_room(change, draft.graph, replace=replace)
        return write_dataset(change, draft, runner, indexed=indexed is not False)

    indexed = old.indexed if indexed is None else indexed
    losses = [Loss(name, "its place in the index, which queries need")] if old.indexed and not indexed else []
    stored, action = StoredDataset(change.state, old), f"Loading {name} again"
    # The paths of appended images start from the media root, so a new root means writing them again.
    strands_images = old.details.get("appended") and draft.source.media_root not in (
        None,
        stored.source.media_root,
    )
    if old.details.get("source_checksum") == draft.graph.checksum and not strands_images:
        change.give_up(action, losses, replacing_consent(replace))
        return _keep(change, stored, draft, indexed)

    read = {sequence for batch in batches for sequence in batch.sequences}
    draft = _with_appended(change, stored, draft, read)
    same_label_map = options.label_map == old.options["label_map"]
    differences = compare(stored, draft.batches, draft.labelling, same_label_map=same_label_map)
    outdated = Outdated(old, differences.changed, differences.frames, differences.reposed)
    impact = Impact.of(stored.state, outdated)
    losses += _own_losses(stored, draft, read, differences) + impact.losses
    if causes := _causes(stored, draft, differences):
        action += f" ({causes})"
    change.give_up(action, losses, replacing_consent(replace))
    if not differences.changed:
        log.info("The frames and objects of %s are unchanged, so all work on them stays.", name)
        draft = replaced(draft, graph=msgspec.structs.replace(draft.graph, earlier=old.succeeded()))
    elif not losses:
        log.warning("%s.", action)
    impact.clear(change)
    write_dataset(change, draft, runner, indexed=indexed)
    carry_over(change, stored.state, impact.datasets)
    return change.manifest.graphs[name]


def _keep(change: Change, stored: StoredDataset, draft: Draft, indexed: bool) -> Graph:
    """Leave a dataset whose source is unchanged as it is, but for where that lies and how it was read."""
    old, former_root = stored.graph, stored.source.media_root
    root = draft.source.media_root or former_root
    for graph in [old, *change.manifest.derived_from(old.name)]:
        if graph.kind == "dataset" and graph.details["reader"].get("media_root") == former_root:
            reader = graph.details["reader"] | {"media_root": root}
            if graph is old:
                reader["path"] = draft.graph.source
                graph = msgspec.structs.replace(old, source=draft.graph.source, options=draft.graph.options)
            change.describe(msgspec.structs.replace(graph, details=graph.details | {"reader": reader}))
    change.set_indexed(change.manifest.family(old.name), indexed)
    notes = [f" Its source is now {draft.graph.source or 'a DataFrame'}."] * (
        old.source != draft.graph.source
    )
    notes += [" It is now in the index." if indexed else " It is now out of the index."] * (
        old.indexed != indexed
    )
    log.info("The data of %s is unchanged.%s", old.name, "".join(notes))
    return change.manifest.graphs[old.name]


def _with_appended(change: Change, stored: StoredDataset, draft: Draft, read: set[str]) -> Draft:
    """Add the appended sequences that the source lacks, unless it is an unrelated source."""
    kept = [name for name in stored.appended if name not in read]
    if not kept or read.isdisjoint(stored.sequences) or stored.source.indoor != draft.source.indoor:
        return draft
    for name, held in respellings(read.difference(stored.sequences), kept).items():
        raise ambiguous(name, held, stored.graph.name)
    log.info("Keeping %s that the source lacks.", share(len(kept), len(kept), "appended sequences"))
    scratch, batches = change.new_graph().folder, []
    for tables in stored.as_read(kept):
        root = _images_root(tables, draft.source.media_root)
        batches.append(
            Batch.of(replaced(tables, source=replaced(tables.source, media_root=root)), scratch / uuid4().hex)
        )
    return draft.with_appended(stored, batches)


def _images_root(tables: SceneTables, new_root: str | None) -> str | None:
    """Where stored image paths start: the former media root, unless the images moved with the source."""
    root = tables.source.media_root
    if (
        root
        and new_root
        and len(tables.images)
        and Path(root, tables.images["path"].iloc[0]).resolve().exists()
    ):
        return root
    return new_root or root


def _own_losses(stored: StoredDataset, draft: Draft, read: set[str], differences: Differences) -> list[Loss]:
    """What the dataset itself would lose. An edit of the file that it came from is the user's own doing."""
    old, appended = stored.graph, set(stored.appended)
    own = [name for name in stored.sequences if name not in appended]
    is_edit = Path(old.source).is_absolute() and old.source == draft.graph.source and not read.isdisjoint(own)
    losses = []
    if not is_edit and (lost := differences.altered.intersection(own)):
        origin = old.source if Path(old.source).is_absolute() else "a DataFrame or a list of labels"
        losses.append(Loss(old.name, f"{share(len(lost), len(own), 'sequences')} loaded from {origin}"))
    if lost := differences.altered & appended:
        kind = "appended sequences" if "own_sequences" in old.details else "loaded and appended sequences"
        losses.append(Loss(old.name, share(len(lost), len(appended), kind)))
    if old.depends_on and old.depends_on != draft.graph.depends_on:
        losses.append(Loss(old.name, f"its matches with {old.depends_on[0]}"))
    return losses


def _causes(stored: StoredDataset, draft: Draft, differences: Differences) -> str:
    """Name the sequences that changed, and those that are gone."""
    staying = {sequence for batch in draft.batches for sequence in batch.sequences}
    groups: dict[str, Collection[str]] = {
        "changed": (differences.changed | differences.altered) & staying,
        "no longer in the source": set(stored.sequences) - staying,
    }
    return "; ".join(f"{how}: sequence {listing(sorted(names), 5)}" for how, names in groups.items() if names)
