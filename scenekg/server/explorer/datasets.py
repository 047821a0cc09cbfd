"""The front page: the datasets, and one's classes, co-occurrence and sequences."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from kg.store.manifest import LOADED_KINDS
from scenedata.names import expand
from scenekg.server.explorer import summaries
from scenekg.server.pages import page, page_rows, published
from scenekg.server.site import Site

router = APIRouter(include_in_schema=False)

LISTED_CLASSES = 1000

PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**9)]


@router.api_route("/", methods=["GET", "HEAD"])
def datasets(request: Request, dataset: str = "", number: PageNumber = 1) -> Response:
    """Show a dataset, by default the first."""
    manifest = published(request)
    loaded = manifest.of_kind(*LOADED_KINDS)
    chosen = manifest.named(dataset, "dataset", *LOADED_KINDS) if dataset else loaded[0]
    summary = summaries.summary(Site.of(request).store, chosen.name)
    counts = summary.counts.head(LISTED_CLASSES)
    return page(
        request,
        "datasets.html",
        datasets=loaded,
        chosen=chosen,
        indoor=chosen.details.get("reader", {}).get("indoor", False),
        counts=counts.assign(iri=counts["class"].map(expand)).to_dict("records"),
        class_count=len(summary.counts),
        axis=list(zip(summary.classes, summary.shares.index, strict=True)),
        shares=summary.shares.to_numpy().tolist(),
        sequences=summary.sequences.iloc[page_rows(number)].to_dict("records"),
        total=len(summary.sequences),
        number=number,
    )
