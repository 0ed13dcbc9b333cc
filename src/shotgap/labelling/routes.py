"""The page's requests, each one call of the `Labeller`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from shotgap._utils.messages import InputError, cause_of
from shotgap.data.images import UnreadableImageError
from shotgap.labelling.book import Change
from shotgap.labelling.guard import Guard
from shotgap.labelling.labeller import Labeller
from shotgap.report.result import plain

Answer = dict[str, Any]

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PICTURE_SIZES = {"small": 320, "large": 1600}
_BODY = TypeAdapter(Answer)


class Actions:
    """Each takes the keys of a JSON body as arguments. Its answer is sent with the status."""

    def __init__(self, labeller: Labeller) -> None:
        self._labeller = labeller

    def status(self, photos: list[int]) -> Answer:
        return self._about(photos)

    def batch(self) -> Answer:
        picks = self._labeller.batch()
        return self._about((pick.photo for pick in picks), picks=picks)

    def standing(self) -> Answer:
        return {"standing": self._labeller.standing()}

    def checks(self) -> Answer:
        if (checks := self._labeller.checks()) is None:
            return {"checks": None}
        doubts = [*checks.suspects, *checks.unfamiliar, *(one for pair in checks.pairs for one in pair.examples)]
        return self._about((photo for one in doubts for photo in (one.photo, *one.neighbours)), checks=checks)

    def members(self, label: str) -> Answer:
        members = self._labeller.members(label)
        return self._about(members, members=members)

    def assign(self, changes: list[Change]) -> Answer:
        self._labeller.assign(changes)
        return self._about(change.photo for change in changes)

    def add_class(self, name: str) -> Answer:
        return {"name": self._labeller.add_class(name)}

    def rename(self, old: str, new: str) -> Answer:
        return {"name": self._labeller.rename(old, new)}

    def undo(self) -> Answer:
        step = self._labeller.status().last_step  # it may be another tab's, which this one has not heard of
        changed = self._labeller.undo()
        return self._about(changed, changed=changed, step=step)

    def finish(self, overwrite: bool) -> Answer:
        fitted = self._labeller.finish(overwrite)
        return {"images": fitted.data.images, "classes": fitted.data.classes, "warnings": fitted.warnings}

    def stop(self) -> Answer:
        self._labeller.stopping.set()
        return {}

    def _about(self, photos: Iterable[int], **answer: Any) -> Answer:
        return answer | {"photos": self._labeller.describe(photos)}


def application(labeller: Labeller, token: str) -> ASGIApp:
    def picture(request: Request) -> Response:
        photo, size = request.path_params["photo"], _PICTURE_SIZES.get(request.path_params["size"])
        if photo >= len(labeller.photos.data) or size is None:
            return PlainTextResponse("There is no such picture.", 404)
        try:
            jpeg = labeller.photos.picture(photo, size)
        except UnreadableImageError as error:
            return PlainTextResponse(f"This photo cannot be read: {error}.", 404)
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})

    actions = Actions(labeller)
    routes = [
        Route("/pictures/{photo:int}/{size}", picture),
        *(_action_route(getattr(actions, name), labeller) for name in vars(Actions) if not name.startswith("_")),
        *(_file_route(file) for file in _PAGE.iterdir() if file.suffix in _TYPES),
    ]
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token)


def _action_route(action: Callable[..., Answer], labeller: Labeller) -> Route:
    checked = validate_call(action)

    def answer(arguments: Answer) -> Response:
        try:
            return JSONResponse(plain(checked(**arguments) | {"status": labeller.status()}))
        except ValidationError as error:
            return JSONResponse({"error": cause_of(error)}, 400)
        except (InputError, OSError) as error:
            return JSONResponse({"error": str(error)}, 409)

    async def endpoint(request: Request) -> Response:
        try:
            arguments = _BODY.validate_json(await request.body())
        except ValidationError:
            return JSONResponse({"error": "The body must be a JSON object."}, 400)
        return await run_in_threadpool(answer, arguments)

    return Route(f"/api/{action.__name__}", endpoint, methods=["POST"])


def _file_route(file: Path) -> Route:
    """The type is given, since Windows' registry may call JavaScript plain text."""
    path = "/" if file.name == "index.html" else f"/{file.name}"
    return Route(path, lambda _: FileResponse(file, media_type=_TYPES[file.suffix]))
