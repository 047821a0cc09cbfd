"""What a learner hands back to be stored: its predictions as statements, and where they came from."""

from collections.abc import Iterable, Mapping, Sequence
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
    licence: str = ""
    """The terms of the model's training data."""


def joined_licences(licences: Iterable[str]) -> str:
    """The terms of something that was made from several sources, each named once.

    >>> joined_licences(["CC BY 4.0", "", "ODbL; CC BY 4.0"])
    'CC BY 4.0; ODbL'
    """
    return "; ".join(sorted({part for each in licences for part in each.split("; ") if part}))


ADDING_KINDS = ("gap", "missing")
"""An audit's findings that a class is absent. The others are corrections, which no new fact makes."""
FINDING_START = "first_frame_of_finding"
"""Where a printed row stands for several frames, the column of its statements that holds the row's ``frame``:
in an audit the first, and with a ``limit`` the likeliest."""
