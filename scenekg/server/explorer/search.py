"""Scenario search as a form."""

import shlex
from itertools import zip_longest
from typing import Any, NamedTuple

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams

from kg.workers.jobs import Find, Hits
from scenedata.errors import UserError
from scenedata.names import compact, local_name
from scenekg.api.search import search_of
from scenekg.server.explorer import summaries
from scenekg.server.explorer.datasets import PageNumber
from scenekg.server.explorer.spreadsheet import download
from scenekg.server.pages import page, page_rows, published
from scenekg.server.site import Site

router = APIRouter(include_in_schema=False)

KINDS = {"with": "With", "without": "Without", "near": "Near", "missed": "Detector missed"}
_MAX_CONDITIONS = 20


class Wish(NamedTuple):
    """One line of the form: a class, and the texts of its two limits."""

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
            hits = await _find(request)
            rows = list(zip(*hits.columns.values(), strict=True))
            shown = [dict(zip(hits.columns, row, strict=True)) for row in rows[page_rows(number)]]
            outcome |= {"hits": hits, "rows": shown, "total": len(rows), "command": _command(form)}
        except UserError as error:
            outcome["error"] = str(error)
    classes = (await run_in_threadpool(summaries.classes, Site.of(request).graph.store)).values()
    return page(
        request,
        "search.html",
        form=form,
        kinds=KINDS,
        wishes={kind: [*_wishes(form, kind), Wish("", "", "")] for kind in KINDS},
        datasets=manifest.of_kind("dataset"),
        class_names=sorted({each.label if "%" in each.iri else local_name(each.iri) for each in classes}),
        features=sorted(local_name(each.iri) for each in classes if each.kind == "map_feature"),
        number=number,
        **outcome,
    )


@router.get("/search.csv")
async def search_csv(request: Request) -> Response:
    """Every hit."""
    columns = (await _find(request)).columns
    return download("frames.csv", [list(columns), *zip(*columns.values(), strict=True)])


async def _find(request: Request) -> Hits:
    form = request.query_params
    wishes = {kind: list(map(str, _wishes(form, kind))) for kind in KINDS}
    if sum(map(len, [*wishes.values(), _texts(form, "where")])) > _MAX_CONDITIONS:
        raise UserError(f"The form takes up to {_MAX_CONDITIONS} conditions.")
    try:
        predicted = float(form["predicted"]) if form.get("predicted") else None
    except ValueError:
        raise UserError("Predictions count from a probability between 0 and 1.") from None
    wanted = search_of(
        with_=wishes["with"],
        without=wishes["without"],
        near=wishes["near"],
        missed=wishes["missed"],
        where=_texts(form, "where"),
        night={"night": True, "day": False}.get(form.get("light", "")),
        street=form.get("street", "").strip() or None,
        with_predicted=predicted,
        datasets=_texts(form, "dataset"),
        clips="clips" in form,
    )
    return await Site.of(request).pool.find(Find(wanted), request.is_disconnected)


def _wishes(form: QueryParams, kind: str) -> list[Wish]:
    fields = (form.getlist(name) for name in (kind, f"{kind}_within", f"{kind}_min"))
    lines = zip_longest(*fields, fillvalue="")
    return [Wish(compact(name.strip()), within, least) for name, within, least in lines if name.strip()]


def _texts(form: QueryParams, name: str) -> list[str]:
    return [text for text in form.getlist(name) if text.strip()]


def _command(form: QueryParams) -> str:
    """The same search on the command line."""
    options = [(kind, str(wish)) for kind in KINDS for wish in _wishes(form, kind)]
    for name in ("where", "street", "predicted", "dataset"):
        options += [("with-predicted" if name == "predicted" else name, text) for text in _texts(form, name)]
    words = [word for option, text in options for word in (f"--{option}", text)]
    flags = [flag for flag in ("night", "day") if form.get("light") == flag] + ["clips"] * ("clips" in form)
    return shlex.join(["scenekg", "find", *words, *(f"--{flag}" for flag in flags)])
