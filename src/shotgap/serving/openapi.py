"""The server's OpenAPI document. Its schemas are made from the classes that the answers are made of."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from shotgap.inference.prediction import Prediction

_REFUSALS = {
    "400": "An image cannot be read",
    "401": "The token is missing or wrong",
    "403": "The request is from another site's page, or for another host",
    "408": "The body came too slowly",
    "413": "The body is too large",
    "503": "Too many requests are under way",
}


@dataclass
class Answer:
    predictions: list[Prediction]


@dataclass
class Refusal:
    error: str


def openapi_document(description: type) -> dict[str, Any]:
    adapters: list[Any] = [(one, "serialization", TypeAdapter(one)) for one in (Answer, Refusal, description)]
    references, schemas = TypeAdapter.json_schemas(adapters, ref_template="#/components/schemas/{model}")

    def response(meaning: str, kind: type) -> dict[str, Any]:
        return {"description": meaning, "content": {"application/json": {"schema": references[kind, "serialization"]}}}

    image = {"type": "string", "format": "binary"}
    with_token: list[dict[str, list[str]]] = [{"token": []}, {}]  # or with none
    form = {"type": "object", "properties": {"image": {"type": "array", "items": image}}}
    predict = {
        "operationId": "predict",
        "security": with_token,
        "requestBody": {
            "required": True,
            "content": {"application/octet-stream": {"schema": image}, "multipart/form-data": {"schema": form}},
        },
        "responses": {"200": response("A prediction for each image, in their order", Answer)}
        | {status: response(meaning, Refusal) for status, meaning in _REFUSALS.items()},
    }
    model = {"operationId": "model", "security": with_token, "responses": {"200": response("The model", description)}}
    health = {"operationId": "health", "responses": {"200": {"description": "It is ready"}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "shotgap", "version": version("shotgap")},
        "paths": {"/predict": {"post": predict}, "/model": {"get": model}, "/health": {"get": health}},
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
