"""What a learner hands back to be stored: its predictions as statements, and where they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Run:
    """One set of predictions, ready for the store."""

    statements: pd.DataFrame
    """``subject``, ``predicate`` and ``object`` (IRIs), ``probability`` and optionally ``reason``. So that
    reviewed rows can be matched, it also keeps the printed ``sequence``, ``frame`` and ``label``; or
    ``scene``, ``printed_subject``, ``printed_predicate`` and ``printed_object``."""
    datasets: Sequence[str]
    """The datasets that the statements are about."""
    model: str
    """A few words on the model, such as ``kep best``."""
    data_checksum: str
    """Of the data that the model was trained on."""
    seed: int
    keep_facts: bool = False
    """Whether statements that the store already holds as facts stay in the run."""
    findings: pd.DataFrame | None = None
    """An audit's printed list."""
    dataset_checksums: Mapping[str, str] = field(default_factory=dict)
    """By name, the versions of the stored datasets that the statements were made on."""


ADDING_KINDS = ("gap", "missing")
"""An audit's findings that a class is absent. The others are corrections, which no new fact makes."""
FINDING_START = "first_frame_of_finding"
"""The column of an audit's statements that names the first frame of each one's finding."""
