"""``/predict``: predictions from the models named at the start, as JSON or JSON-LD. Nothing is stored."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from kep.model import Model
from kep.stream import Prediction, Predictor
from kg.workers.jobs import collected_messages
from scenedata.errors import UserError
from scenedata.names import INCLUDES_TYPE, PREFIXES
from scenekg.server import schemas
from scenekg.server.models import Models, choose
from scenekg.server.negotiation import JSON, JSON_LD, VARY, preferred
from scenekg.server.site import node

router = APIRouter(prefix="/predict", tags=["Predictions"])

Node = dict[str, Any]

# Up to here, handing a request to a thread costs more than answering it.
_FRAMES_IN_LOOP = 10
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {JSON_LD: {}}},
    404: {"model": schemas.Problem, "description": "The server has no such model."},
    413: {"model": schemas.Problem, "description": "The request is too large."},
    422: {"model": schemas.Problem, "description": "The request is not valid, or no label is known."},
}


@router.get("/models", summary="List the models")
async def list_models(request: Request) -> schemas.ModelListing:
    """Those named with `scenekg serve --model`."""
    models: Models = request.app.state.models
    labels = {name: model.vocabulary.labels.tolist() for name, model in models.entities.items()}
    return schemas.ModelListing(entities=labels, scenegraph=list(models.scenegraph))


@router.post(
    "/entities",
    summary="What is probably missing from a frame",
    response_model=schemas.EntitiesAnswer,
    responses=_RESPONSES,
)
async def entities(request: Request, body: schemas.EntitiesRequest) -> Response:
    """Rank the classes that a frame does not show. `Accept: application/ld+json` gives `dso:Prediction`s."""
    name, model = choose(request.app.state.models.entities, body.model, "KEP")
    frames = [*body.earlier, body]
    labels = {each for frame in frames for each in (*frame.labels, *(d.label for d in frame.detections))}
    if len(labels) > schemas.MAX_LABELS:
        raise UserError(f"A request may name up to {schemas.MAX_LABELS:,} different labels.")
    if len(frames) <= _FRAMES_IN_LOOP:
        found, notes = _missing(model, body)
    else:
        found, notes = await run_in_threadpool(_missing, model, body)
    if preferred(request, (JSON, JSON_LD)) != JSON_LD:
        answer = {"model": name, "predictions": [each._asdict() for each in found], "notes": notes}
        return JSONResponse(answer, headers=VARY)
    frame = _subject(body.scene)
    predictions = [
        _prediction(frame, INCLUDES_TYPE, each.iri, each.probability) | {"dso:reason": each.reason}
        for each in found
    ]
    run = {"dso:dataChecksum": model.info.data_checksum, "dso:seed": model.info.seed}
    return _linked(predictions, name, run)


def _missing(model: Model, body: schemas.EntitiesRequest) -> tuple[list[Prediction], list[str]]:
    predictor = Predictor(model, dataset=body.dataset)
    with collected_messages() as notes:
        for frame in [*body.earlier, body]:
            found = predictor.step(
                frame.labels,
                detections=[(each.label, each.score) for each in frame.detections],
                time=frame.time,
                night=frame.night,
                weather=frame.weather,
                top=body.top,
                explain=body.explain and frame is body,
            )
    return found, notes


def _subject(iri: str | None) -> str:
    return "_:scene" if iri is None else node(iri).value


def _prediction(subject: str, predicate: str, target: str, probability: float) -> Node:
    return {
        "@type": "dso:Prediction",
        "rdf:subject": {"@id": subject},
        "rdf:predicate": {"@id": predicate},
        "rdf:object": {"@id": target},
        "dso:probability": {"@value": repr(probability), "@type": "xsd:double"},
        "prov:wasGeneratedBy": {"@id": "_:run"},
    }


def _linked(nodes: list[Node], model: str, about_run: Node) -> Response:
    """The same triples as a stored run has. The context is inline, so that reading it needs no network."""
    run = {"@id": "_:run", "@type": "dso:PredictionRun", "dso:model": model} | about_run
    return JSONResponse({"@context": PREFIXES, "@graph": [*nodes, run]}, headers=VARY, media_type=JSON_LD)
