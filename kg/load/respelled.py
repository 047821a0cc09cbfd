"""Sequences whose names a spreadsheet respelled, such as 9 for 0009, which must not be stored twice."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from kg.load.batches import Batch, report_new_frames
from kg.load.stored import StoredDataset
from scenedata.errors import UserError
from scenedata.report import listing, log
from scenedata.tables import SceneTables


def respellings(names: Iterable[str], held: Iterable[str]) -> dict[str, str]:
    """For each of ``names`` that is the same number as another name in ``held``, that other name."""
    by_number = {_unpadded(name): name for name in held}
    return {name: twin for name in names if (twin := by_number.get(_unpadded(name), name)) != name}


def ambiguous(name: str, held: str, dataset: str) -> UserError:
    """The error for a respelled name that may or may not be the dataset's sequence."""
    return UserError(
        f"The source has the sequence {name!r}, and {dataset} has {held!r}; a spreadsheet may have dropped "
        "or added zeros. If they are one sequence, spell them alike. If not, give the new one another name."
    )


def without_respelled(batches: Sequence[Batch], stored: StoredDataset) -> list[Batch]:
    """The batches of an append, less the sequences that the dataset holds under another spelling.

    Such a sequence is recognised by having the same labels in the frames that both hold, or else refused.
    """
    kept = []
    for batch in batches:
        twins = respellings(batch.sequences, stored.sequences)
        if not twins:
            kept.append(batch)
            continue
        tables = batch.tables()
        new, old = (
            _labels_by_frame(tables.with_sequences(twins)),
            _labels_by_frame(stored.tables(twins.values())),
        )
        new_frames = 0
        for name, held in twins.items():
            shared = new[name].keys() & old[held].keys()
            if not shared or any(new[name][frame] != old[held][frame] for frame in shared):
                raise ambiguous(name, held, stored.graph.name)
            new_frames += len(new[name]) - len(shared)
        pairs = listing(f"{name} as {held}" for name, held in twins.items())
        log.warning("Left out sequences that the dataset has under another spelling: %s.", pairs)
        report_new_frames(new_frames)
        if others := set(batch.sequences) - set(twins):
            kept.append(Batch.of(tables.with_sequences(others)))
    return kept


def _unpadded(name: str) -> str:
    return re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", name)


def _labels_by_frame(tables: SceneTables) -> dict[str, dict[str, Counter[str]]]:
    """By sequence and unpadded frame id, how often each label occurs."""
    found: dict[str, dict[str, Counter[str]]] = {name: {} for name in tables.sequences["sequence"]}
    for sequence, frame in zip(tables.frames["sequence"], tables.frames["frame"], strict=True):
        found[sequence][_unpadded(frame)] = Counter()
    rows = tables.observations.merge(tables.entities, on=["sequence", "entity"])
    for (sequence, frame, label), count in (
        rows.groupby(["sequence", "frame", "label"]).size().to_dict().items()
    ):
        found[sequence][_unpadded(frame)][label] = count
    return found
