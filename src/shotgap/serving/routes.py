"""The server's addresses."""

import asyncio
from dataclasses import asdict, dataclass
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from shotgap._utils.http import file_routes
from shotgap._utils.messages import InputError, first_few
from shotgap.inference.predictor import Predictor
from shotgap.serving.batcher import Batcher, Upload
from shotgap.serving.guard import refusal
from shotgap.serving.openapi import openapi_document

_MOST_FILES = 64
_SECONDS_FOR_A_BODY = 60  # or a few silent clients could hold every place


@dataclass(frozen=True)
class Description:
    classes: list[str]
    multi_label: bool
    thresholds: list[float] | None
    encoder: str
    calibrated: bool


def application(model: Predictor, batcher: Batcher) -> Starlette:
    described = Description(model.classes, model.is_multi_label, model.thresholds, model.encoder_name, model.calibrated)

    async def predict(request: Request) -> Response:
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                uploads = await _uploads_in(request)
            predictions = await batcher.predict(uploads)
        except (TimeoutError, ClientDisconnect) as error:
            raise HTTPException(408, f"The body did not come within {_SECONDS_FOR_A_BODY} seconds.") from error
        except InputError as error:
            raise HTTPException(400, str(error)) from error
        if unreadable := [f"{one.path} ({one.error})" for one in predictions if one.error]:
            raise HTTPException(400, f"Cannot read {first_few(unreadable)}. Send the image file's own bytes.")
        return JSONResponse({"predictions": list(map(asdict, predictions))})

    def constant(path: str, document: object) -> Route:
        return Route(path, lambda _: JSONResponse(document))

    routes = [
        Route("/predict", predict, methods=["POST"]),
        constant("/health", {"status": "ok"}),
        constant("/model", asdict(described)),
        constant("/openapi.json", openapi_document(Description)),
        *file_routes(Path(__file__).with_name("page")),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: lambda _, error: refusal(error)})


async def _uploads_in(request: Request) -> list[Upload]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return [Upload("body", await request.body())]
    async with request.form(max_files=_MOST_FILES) as form:
        files = [(name, one) for name, one in form.multi_items() if isinstance(one, UploadFile)]
        if not files:
            raise HTTPException(400, "The form has no file. Send each image's own bytes, as a part with a file name.")
        return [Upload(one.filename or name, await one.read()) for name, one in files]
