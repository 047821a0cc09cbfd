"""The audit list: tick an audit's findings, or any run's predictions, and save them for ``accept --rows``."""

import math
import threading
from typing import Annotated

import pandas as pd
from cachetools import LRUCache, cached
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from kg.runs.predictions import ROLES
from kg.runs.printed import printed_rows, row_key
from kg.store import record
from kg.store.local import Store
from kg.store.manifest import Graph
from kg.store.state import State
from scenedata.errors import UserError
from scenedata.runs import ADDING_KINDS, FINDING_START
from scenekg.server.accepted import accepted_in
from scenekg.server.endpoint import form_fields
from scenekg.server.explorer.datasets import PageNumber
from scenekg.server.explorer.spreadsheet import download
from scenekg.server.pages import page, page_rows, published
from scenekg.server.site import Site

router = APIRouter(include_in_schema=False)

_SHOWN = ["dataset", "sequence", "frame", "first_frame", "last_frame", "scene", "label", *ROLES]


@router.get("/audit")
def review(
    request: Request,
    run: str = "",
    kind: str = "",
    number: PageNumber = 1,
    least: Annotated[float, Query(alias="min", ge=0, le=1)] = 0,
) -> Response:
    """List a run's rows; by default those of the latest audit."""
    manifest = published(request)
    runs = manifest.of_kind("run")
    if not runs:
        return page(request, "no_runs.html", dataset=manifest.of_kind("dataset", "rdf")[0].name)
    audits = [each for each in runs if "findings" in each.details]
    chosen = manifest.named(run, "run", "run") if run else (audits or runs)[-1]
    rows = _rows(Site.of(request).store, chosen.name)
    kinds = sorted(rows["kind"].unique()) if "kind" in rows else []
    rows = rows[rows["probability"] >= least]
    if kind in kinds:
        rows = rows[rows["kind"] == kind]
    return page(
        request,
        "review.html",
        runs=runs,
        run=chosen,
        kinds=kinds,
        kind=kind,
        least=least,
        adding_kinds=ADDING_KINDS,
        columns=[name for name in rows.columns if name not in ("accepted", "dataset")],
        rows=_filled(rows.iloc[page_rows(number)]).to_dict("index"),
        total=len(rows),
        number=number,
    )


@router.post("/audit.csv")
async def save_ticked(request: Request, run: str) -> Response:
    """The ticked rows, as the command line printed them. The store is not changed."""
    ticked = {text for name, text in form_fields(await request.body()) if name == "row"}
    rows = await run_in_threadpool(_rows, Site.of(request).store, run)
    places = sorted(int(text) if text.isdecimal() and len(text) < 12 else math.inf for text in ticked)
    if not places or places[-1] >= len(rows):
        raise UserError(f"Tick at least one of the rows of {run}.")
    chosen = _filled(rows.iloc[places]).drop(columns="accepted").assign(accept="yes")
    return download(f"{run}-reviewed.csv", [list(chosen.columns), *chosen.itertuples(index=False)])


def _rows(store: Store, run: str) -> pd.DataFrame:
    with store.snapshot() as state:
        return _printed(state, state.manifest.named(run, "run", "run"))


def _version(state: State, run: Graph) -> tuple[str, ...]:
    return run.name, *(graph.folder for graph in state.manifest.graphs.values())


@cached(LRUCache(maxsize=8), key=_version, lock=threading.Lock())
def _printed(state: State, run: Graph) -> pd.DataFrame:
    """A run's rows as it printed them, likeliest first. ``accepted`` is the accepted share of each."""
    predictions, accepted = record.read_table(state, run, "predictions"), accepted_in(state)
    predictions["accepted"] = pd.MultiIndex.from_frame(predictions[ROLES]).isin(accepted) if accepted else 0.0
    if FINDING_START in predictions:
        predictions["accepted"] = predictions.groupby(row_key(predictions))["accepted"].transform("mean")
    rows = printed_rows(predictions)
    if "findings" in run.details:
        key = ["sequence", "frame", "label"]
        rows = record.read_table(state, run, "findings").merge(rows[[*key, "accepted"]], "left", key)
        rows["accepted"] = rows["accepted"].where(rows["kind"].isin(ADDING_KINDS)).fillna(0)
    kept = [name for name in [*_SHOWN, "probability", "kind", "reason", "accepted"] if name in rows]
    return rows[kept].sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def _filled(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(probability=rows["probability"].round(6)).fillna("")
