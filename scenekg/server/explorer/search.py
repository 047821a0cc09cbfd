"""Scenario search as a form."""

import shlex
from dataclasses import asdict
from itertools import zip_longest
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams

from kg.search.request import Search
from kg.workers.jobs import Find, Hits
from scenedata.errors import UserError
from scenedata.names import compact, local_name
from scenedata.options import as_field, as_flag, spelled
from scenekg.server.explorer import summaries
from scenekg.server.explorer.datasets import PageNumber
from scenekg.server.explorer.spreadsheet import download
from scenekg.server.pages import page, page_rows, published
from scenekg.server.site import Site

router = APIRouter(include_in_schema=False)

KINDS = {"with": "With", "without": "Without", "near": "Near", "missed": "Detector missed"}
_FIELD_LABELS = KINDS | {
    "with_": "With",
    "where": "Where",
    "street": "Street",
    "datasets": "Datasets",
    "with_predicted": "Count predictions from probability",
}
_MAX_CONDITIONS = 20


class FormLine(NamedTuple):
    """One class condition in the form: a class, and the texts of its two limits."""

    name: str
    within: str
    least: str

    def __str__(self) -> str:
        limits = [f"{key}={text}" for key, text in (("within", self.within), ("min", self.least)) if text]
        return ":".join(filter(None, [self.name, ",".join(limits)]))


@router.get("/search")
async def search(request: Request, number: PageNumber = 1) -> Response:
    """The form, and the hits once it has been sent."""
    manifest, form = published(request), request.query_params
    outcome: dict[str, Any] = {"hits": None, "error": ""}
    if form:
        try:
            wanted, hits = await _find(request)
            rows = list(zip(*hits.columns.values(), strict=True))
            shown = [dict(zip(hits.columns, row, strict=True)) for row in rows[page_rows(number)]]
            outcome |= {"hits": hits, "rows": shown, "total": len(rows), "command": _command(wanted)}
        except UserError as error:
            outcome["error"] = str(error)
    classes = (await run_in_threadpool(summaries.classes, Site.of(request).store)).values()
    return page(
        request,
        "search.html",
        form=form,
        kinds=KINDS,
        lines={kind: [*_lines(form, kind), FormLine("", "", "")] for kind in KINDS},
        datasets=manifest.of_kind("dataset"),
        class_names=sorted({each.label if "%" in each.iri else local_name(each.iri) for each in classes}),
        features=sorted(local_name(each.iri) for each in classes if each.kind == "map_feature"),
        number=number,
        **outcome,
    )


@router.get("/search.csv")
async def search_csv(request: Request) -> Response:
    """Every hit."""
    columns = (await _find(request))[1].columns
    return download("frames.csv", [list(columns), *zip(*columns.values(), strict=True)])


async def _find(request: Request) -> tuple[Search, Hits]:
    form = request.query_params
    conditions = {kind: list(map(str, _lines(form, kind))) for kind in KINDS} | {
        "where": _texts(form, "where")
    }
    if sum(map(len, conditions.values())) > _MAX_CONDITIONS:
        raise UserError(f"The form takes up to {_MAX_CONDITIONS} conditions.")
    try:
        predicted = float(form["predicted"]) if form.get("predicted") else None
    except ValueError:
        raise UserError("Predictions count from a probability between 0 and 1.") from None
    options: dict[str, Any] = {"with_": conditions.pop("with"), **conditions}
    with spelled(as_field(_FIELD_LABELS)):
        wanted = Search(
            night={"night": True, "day": False}.get(form.get("light", "")),
            street=form.get("street", "").strip() or None,
            with_predicted=predicted,
            datasets=_texts(form, "dataset"),
            clips="clips" in form,
            **options,
        )
    return wanted, await Site.of(request).pool.find(Find(wanted, _FIELD_LABELS), request.is_disconnected)


def _lines(form: QueryParams, kind: str) -> list[FormLine]:
    fields = (form.getlist(name) for name in (kind, f"{kind}_within", f"{kind}_min"))
    lines = zip_longest(*fields, fillvalue="")
    return [FormLine(compact(name.strip()), within, least) for name, within, least in lines if name.strip()]


def _texts(form: QueryParams, name: str) -> list[str]:
    return [text for text in form.getlist(name) if text.strip()]


def _command(search: Search) -> str:
    """The same search on the command line."""
    words = ["scenekg", "find"]
    for name, given in asdict(search).items():
        if name == "night" and given is not None:
            words.append("--night" if given else "--day")
        elif given is not None and given is not False:
            for value in given if isinstance(given, list) else [given]:
                words += [as_flag(name)] if value is True else [as_flag(name), str(value)]
    return shlex.join(words)
