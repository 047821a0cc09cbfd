"""An audit's findings as a stored run, which the explorer lists and ``accept --rows`` takes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from scenedata.export import Export
from scenedata.names import INCLUDES_TYPE
from scenedata.runs import ADDING_KINDS, FINDING_START, Run
from scenedata.tables import row_of
from scenekg.api.runs import stored

if TYPE_CHECKING:
    pass


def store_audit(
    graph: Any, export: Export, findings: pd.DataFrame, classes: Mapping[str, str], seed: int
) -> str:
    """Keep the findings for the export's one dataset, and return the run's name.

    Each that a class is absent becomes a prediction for all of its frames. ``classes`` are IRIs by label.
    """
    ((dataset, tables),) = export.tables.items()
    absent = findings[findings["kind"].isin(ADDING_KINDS)].reset_index(drop=True)
    first = row_of(absent, tables.frames, ["sequence", "frame"])
    last = row_of(absent.assign(frame=absent["last_frame"]), tables.frames, ["sequence", "frame"])
    rows = absent.loc[absent.index.repeat(last - first + 1)]
    frames = tables.frames.iloc[first[rows.index] + rows.groupby(level=0).cumcount().to_numpy()]
    predictions = rows.drop(columns=["kind", "last_frame"]).assign(
        **{FINDING_START: rows["frame"].array},
        frame=frames["frame"].array,
        subject=frames["iri"].array,
        predicate=INCLUDES_TYPE,
        object=rows["label"].map(classes).astype("str").array,
    )
    return stored(
        pd.DataFrame(),
        Run(
            predictions,
            datasets=[dataset],
            model="audit",
            data_checksum=export.info.checksum,
            seed=seed,
            keep_facts=True,  # a finding stays on the list after an earlier audit's was accepted
            findings=findings,
        ),
        graph,
    ).attrs["run"]
