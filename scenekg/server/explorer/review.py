"""The audit list: tick an audit's findings, or any run's predictions, and save them for ``accept --rows``."""

import math
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from scenedata.errors import UserError
from scenedata.runs import ADDING_KINDS
from scenekg.server.endpoint import form_fields
from scenekg.server.explorer import summaries
from scenekg.server.explorer.datasets import PageNumber
from scenekg.server.explorer.spreadsheet import download
from scenekg.server.pages import page, page_rows, published
from scenekg.server.site import Site

router = APIRouter(include_in_schema=False)

_UNPRINTED = "subject_iri"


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
    rows = summaries.review_rows(Site.of(request).store, chosen.name)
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
        columns=[name for name in rows.columns if name not in (_UNPRINTED, "dataset")],
        rows=_filled(rows.iloc[page_rows(number)]).to_dict("index"),
        total=len(rows),
        number=number,
    )


@router.post("/audit.csv")
async def save_ticked(request: Request, run: str) -> Response:
    """The ticked rows, as the command line printed them. The store is not changed."""
    ticked = {text for name, text in form_fields(await request.body()) if name == "row"}
    rows = await run_in_threadpool(summaries.review_rows, Site.of(request).store, run)
    places = sorted(int(text) if text.isdecimal() and len(text) < 12 else math.inf for text in ticked)
    if not places or places[-1] >= len(rows):
        raise UserError(f"Tick at least one of the rows of {run}.")
    chosen = _filled(rows.iloc[places]).drop(columns=_UNPRINTED, errors="ignore").assign(accept="yes")
    return download(f"{run}-reviewed.csv", [list(chosen.columns), *chosen.itertuples(index=False)])


def _filled(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(probability=rows["probability"].round(6)).fillna("")
