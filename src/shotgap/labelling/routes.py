"""The page's requests, each one call of the `Labeller`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from shotgap._utils.http import file_routes
from shotgap._utils.messages import InputError, cause_of
from shotgap.data.images import UnreadableImageError
from shotgap.labelling.book import Change
from shotgap.labelling.guard import Guard
from shotgap.labelling.labeller import Labeller
from shotgap.report.result import plain

Answer = dict[str, Any]

_PICTURE_SIZES = {"small": 320, "large": 1600, "heat": 1600}


class Actions:
    """Each takes the keys of a JSON body as arguments. Its answer is sent with the status."""

    def __init__(self, labeller: Labeller, tab: str) -> None:
        self._labeller, self._tab = labeller, tab

    def status(self) -> Answer:
        return {}

    def advance(self, after: int) -> Answer:
        self._labeller.advance(after)
        return {}

    def offer(self, photos: list[int], purpose: str, is_new_kind: bool) -> Answer:
        self._labeller.offer(photos, purpose, is_new_kind)
        return {}

    def review(self) -> Answer:
        self._labeller.review()
        return {}

    def members(self, name: str) -> Answer:
        with self._labeller.editing() as book:
            return {"photos": book.members(name)}

    def assign(self, changes: list[Change]) -> Answer:
        with self._labeller.editing() as book:
            return {"said": book.assign(changes, self._tab), "photos": [change.photo for change in changes]}

    def add_class(self, name: str) -> Answer:
        with self._labeller.editing() as book:
            return dict(zip(("name", "said"), book.add_class(name, self._tab), strict=True))

    def rename(self, old: str, new: str) -> Answer:
        with self._labeller.editing() as book:
            return dict(zip(("name", "said"), book.rename(old, new, self._tab), strict=True))

    def dismiss(self, cause: str) -> Answer:
        with self._labeller.editing() as book:
            return {"said": book.dismiss(cause, self._tab)}

    def undo(self) -> Answer:
        return dict(zip(("photos", "said"), self._labeller.undo(self._tab), strict=True))

    def finish(self, overwrite: bool) -> Answer:
        self._labeller.finish(overwrite)
        return {}

    def stop(self) -> Answer:
        self._labeller.stopping.set()
        return {}


class _Asker(BaseModel, extra="allow"):
    """What comes with every request. The other keys are the action's."""

    tab: str = ""
    shown: list[int] = []


def application(labeller: Labeller, token: str) -> ASGIApp:
    def picture(request: Request) -> Response:
        photo, form = request.path_params["photo"], request.path_params["form"]
        if photo >= len(labeller.photos.data) or form not in _PICTURE_SIZES:
            return PlainTextResponse("There is no such picture.", 404)
        try:
            jpeg = (labeller.heat_map if form == "heat" else labeller.photos.picture)(photo, _PICTURE_SIZES[form])
        except (UnreadableImageError, InputError) as error:
            return PlainTextResponse(f"This photo cannot be shown: {error}", 404)
        lifetime = "no-store" if form == "heat" else "private, max-age=86400"
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": lifetime})

    routes = [
        Route("/pictures/{photo:int}/{form}", picture),
        *(_action_route(action, labeller) for name, action in vars(Actions).items() if not name.startswith("_")),
        *file_routes(Path(__file__).with_name("page")),
    ]
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token)


def _action_route(action: Callable[..., Answer], labeller: Labeller) -> Route:
    checked = validate_call(action)

    def answer(body: bytes) -> Response:
        try:
            asker = _Asker.model_validate_json(body)
            own = checked(Actions(labeller, asker.tab), **asker.model_extra or {})
            status = labeller.status(asker.tab, [*asker.shown, *own.get("photos", ())])
            return JSONResponse(plain(own | {"status": status}))
        except ValidationError as error:
            return JSONResponse({"error": cause_of(error)}, 400)
        except (InputError, OSError) as error:
            return JSONResponse({"error": str(error)}, 409)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(answer, await request.body())

    return Route(f"/api/{action.__name__}", endpoint, methods=["POST"])
