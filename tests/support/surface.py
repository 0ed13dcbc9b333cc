"""What a program can depend on, as plain data: names, parameters, flags, attributes and JSON keys.

To pin a release, run `python tests/support/surface.py > tests/released/COMMIT.json` on it. The pin holds only what its
docs show. Never regenerate a pin.
"""

import inspect
import json
import re
import sys
import tempfile
import typing
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import typer
from samples import QUICK, picture, write_classes

import shotgap
from shotgap.cli import app

MADE_BY_USERS = ("FewShotClassifier", "Linear", "Support")  # the other classes are only ever handed to them
TINY_GRID = "epochs = 1\nsteps = 1\nbatch_size = 32\nvalidations = 1\nvalidation_episodes = 20\n"


def parameters(function):
    """By name: the place among the positional ones, if it has one, and the default, if that is plain data."""
    described = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD and typing.get_origin(parameter.annotation) is typing.Unpack:
            (keywords,) = typing.get_args(parameter.annotation)
            described |= {name: {"required": False} for name in keywords.__annotations__}
            continue
        entry = {"required": parameter.default is parameter.empty}
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            entry["place"] = place
        if isinstance(parameter.default, str | int | float | None):
            entry["default"] = parameter.default
        described[parameter.name] = entry
    return described


def _is_method(member):
    return inspect.isroutine(member) and callable(member)  # a cached property passes for a routine


def public_names():
    described = {}
    for name in shotgap.__all__:
        value = getattr(shotgap, name)
        described[name] = {}
        if inspect.isfunction(value) or is_dataclass(value) or name == "FewShotClassifier":
            described[name]["parameters"] = parameters(value)
        if inspect.isclass(value):
            own = [method for method in vars(value) if method[0] != "_" and _is_method(getattr(value, method))]
            described[name]["methods"] = {method: parameters(getattr(value, method)) for method in own}
    return described


def flags():
    def describe(command):
        described = {}
        for parameter in command.params:
            place = sum(name.startswith("argument ") for name in described)
            is_flag = parameter.opts[0].startswith("-")
            default = parameter.default if isinstance(parameter.default, str | int | float) else None
            described[parameter.opts[0] if is_flag else f"argument {place}"] = {
                "required": parameter.required,
                "default": default,
                "repeats": bool(parameter.multiple or parameter.nargs == -1),
                "is_switch": bool(getattr(parameter, "is_flag", False)),
            }
        return described

    root = typer.main.get_command(app)
    return {"": describe(root)} | {name: describe(command) for name, command in root.commands.items()}


def results(folder):
    """One result of each kind, from inputs that fill every part of it."""
    photos, hard = write_classes(folder / "photos", 20, 12), write_classes(folder / "hard", 4, 12, noise=300)
    new = write_classes(folder / "new", 5, 6, first=50, noise=300)
    mislabelled = write_classes(folder / "mislabelled", 4, 12, noise=150)
    (mislabelled / "kind00" / "000.png").replace(mislabelled / "kind01" / "stray.png")
    (folder / "grid.toml").write_text(TINY_GRID)
    split = [picture(kind, number) for kind in range(15) for number in range(10)], np.arange(150) // 10
    for part, first in (("train", 0), ("val", 5), ("test", 10)):
        (folder / "lists").mkdir(exist_ok=True)
        (folder / "lists" / f"{part}.txt").write_text("\n".join(map(str, range(first, first + 5))))
    grid = {"benchmark": str(folder / "lists"), "config": folder / "grid.toml", "episodes": 20, "learner": "pn"}
    pixels, episodes = {"encoder": "pixels"}, {"way": 3, "shot": 1, "episodes": 20}
    run = shotgap.train(photos, out=folder / "run", config=QUICK, **pixels)
    fitted = shotgap.fit(hard, out=folder / "model", **pixels)
    return {
        "train": run,
        "embed": shotgap.embed(hard, out=folder / "features.npz", **pixels),
        "fit": fitted,
        "predict": shotgap.predict(fitted, new, top=2),
        "export": shotgap.export(fitted, out=folder / "model.onnx"),
        "suggest": shotgap.suggest(new, count=2, **pixels),
        "evaluate": shotgap.evaluate(hard, **pixels, **episodes),
        "evaluate --model": shotgap.evaluate(new, model=fitted),
        "diagnose": shotgap.diagnose(mislabelled, learner="rr", forecast=50, target=0.5, **pixels, **episodes),
        "compare": shotgap.compare(photos, encoder=["pixels", run], split="test", **episodes),
        "bound": shotgap.bound(photos, base=photos, encoder=run, split="test", **episodes),
        "reproduce": shotgap.reproduce(split, out=folder / "grid", variant="phase1,control", **grid),
        "reproduce --dry-run": shotgap.reproduce(split, out=folder / "grid", dry_run=True, **grid),
        "cache": shotgap.cache(),
    }


def json_keys(value, path=""):
    """Paths such as `results[].error.mean`."""
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in {f"{path}.{name}", *json_keys(item, f"{path}.{name}")}}
    return {key for item in value for key in json_keys(item, f"{path}[]")} if isinstance(value, list) else set()


def attributes(value):
    names = {*dir(value), *(field.name for field in fields(value))}
    return sorted(name for name in names if name[0] != "_")


def surface(made):
    return {
        "names": public_names(),
        "flags": flags(),
        "json": {name: sorted(json_keys(result.to_dict())) for name, result in made.items()},
        "attributes": {name: attributes(value) for name, value in (made | {"load": made["fit"].model}).items()},
    }


def documented(whole, checkout):
    """That part of a surface whose names stand in the code spans and code blocks of the user docs."""
    pages = (page.read_text(encoding="utf-8") for page in [checkout / "README.md", *checkout.glob("docs/**/*.md")])
    code = re.findall(r"```.*?```|`[^`\n]+`", "\n".join(pages), re.DOTALL)
    is_shown = set(re.findall(r"\w+", " ".join(code))).issuperset
    of_model = set(re.findall(r"\b[Mm]odel\.(\w+)", " ".join(code)))

    def shown(names):
        return [name for name in names if is_shown(re.findall(r"\w+", name))]

    kept = whole | {part: {key: shown(own) for key, own in whole[part].items()} for part in ("json", "attributes")}
    kept["attributes"]["load"] = [name for name in whole["attributes"]["load"] if name in of_model]
    kept["names"] = {name: dict(entry) for name, entry in whole["names"].items()}
    for name, entry in kept["names"].items():
        if "methods" in entry:
            methods = sorted(of_model & entry["methods"].keys()) if name == "Model" else shown(entry["methods"])
            entry["methods"] = {method: entry["methods"][method] for method in methods}
            if name not in MADE_BY_USERS:
                entry.pop("parameters", None)
    return kept


def as_pin(sections):
    """JSON with a line for each name."""
    lines = (
        f" {json.dumps(section)}: {{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in rows.items())
        for section, rows in sections.items()
    )
    return "{\n" + "\n },\n".join(lines) + "\n }\n}\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.stdout.write(as_pin(documented(surface(results(Path(scratch))), Path.cwd())))
