"""The file of episodes: JSON that names each one's images. A researcher's own needs only `support` and `query`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from shotgap._utils.messages import InputError, cause_of, require
from shotgap._utils.options.episodes import MAX_WAY
from shotgap._utils.storage.atomic import replacing
from shotgap._utils.storage.documents import Json, check_format

EPISODES_FORMAT = 1
ROLES = ("support", "query", "unlabelled", "spare")

_EXAMPLE = '[{"support": ["cat/1.png", "dog/4.png"], "query": ["cat/2.png", "dog/9.png"]}]'

Way = Annotated[int, Field(ge=2, le=MAX_WAY)]


class _Part(BaseModel):
    # Rows that have no path go by their numbers.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class NamedEpisode(_Part):
    support: list[str]
    query: list[str]
    unlabelled: list[str] = Field(default=[], validation_alias=AliasChoices("unlabelled", "unlabeled"))  # distractors
    spare: list[str] = []  # they stand in for the shots that the jackknife deletes


class Drawn(_Part):
    """How shotgap drew the episodes, as far as the figures depend on it."""

    seed: Annotated[int, Field(ge=0)]
    episodes: PositiveInt
    episodes_per_task: PositiveInt
    way: tuple[Way, Way]
    dirichlet: float | None
    distractors: float
    class_weights: dict[str, PositiveFloat]  # of every class that could have been drawn


class EpisodeFile(_Part):
    origin: str  # for messages
    shots: list[PositiveInt] | None = None  # each is scored, on the first so many of a class's support
    drawn: Drawn | None = None
    episodes: Annotated[list[NamedEpisode], Field(min_length=1)]


def read_episodes(path: Path) -> EpisodeFile:
    require(path.exists(), f"{path} does not exist. Check the path.")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON ({cause_of(error)}). Write it like {_EXAMPLE}.") from error
    document = content if isinstance(content, dict) else {"episodes": content}
    document = check_format({"format": EPISODES_FORMAT, **document}, path, EPISODES_FORMAT)
    try:
        return EpisodeFile.model_validate(document | {"origin": str(path)})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        cause = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{path} has a fault at `{where}`: {cause}. Write it like {_EXAMPLE}.") from error


def write_episodes(path: Path, shots: Sequence[int] | None, drawn: Drawn | None, episodes: Iterable[Json]) -> None:
    """One episode a line, so that none need wait in memory."""
    header = {"format": EPISODES_FORMAT, "shots": shots, "drawn": drawn and drawn.model_dump()}
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "episodes": [')
        for number, episode in enumerate(episodes):
            file.write((",\n" if number else "\n") + json.dumps(episode, allow_nan=False))
        file.write("\n]}\n")
