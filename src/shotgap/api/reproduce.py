"""reproduce."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shotgap._utils.messages import collected_warnings, first_few, option, require
from shotgap._utils.options.checked import Options
from shotgap._utils.options.general import check_seed
from shotgap._utils.storage.atomic import check_unused, check_writable, replacing, write_text
from shotgap._utils.storage.documents import read_document, write_document
from shotgap.api.arguments import Device, PathLike, documents_shared_options
from shotgap.data.decode import without_unreadable
from shotgap.data.load import load
from shotgap.encoders.backbones import trainable_names
from shotgap.report.blocks import as_latex, as_markdown
from shotgap.research.paper.cells import RECIPE_OF, USUAL_VARIANTS, Cell, Finished, finished_cells, with_controls
from shotgap.research.paper.claims import judge
from shotgap.research.paper.collect import collect
from shotgap.research.paper.estimate import remaining_work
from shotgap.research.paper.grid import SETTINGS_FILE, Grid
from shotgap.research.paper.lookup import Results
from shotgap.research.paper.published import LEARNERS, benchmark_of
from shotgap.research.report.reproduce import Reproduction, figure_one
from shotgap.research.training.recipe import Recipe


@documents_shared_options
def reproduce(
    data: Any,
    *,
    out: PathLike,
    encoder: str = "convnet64",
    learner: str | Sequence[str] = LEARNERS,
    variant: str | Sequence[str] = USUAL_VARIANTS,
    seeds: Sequence[int] | None = None,
    episodes: int = 10_000,
    config: str | Path | None = None,
    init: PathLike | None = None,
    beside: PathLike | None = None,
    dry_run: bool = False,
    labels: Any = None,
    groups: Any = None,
    benchmark: str | None = None,
    class_level: int | None = None,
    group_by: str | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    images: PathLike | None = None,
    encoding: str | None = None,
    value_range: str | tuple[float, float] | None = None,
    bands: str | Sequence[int] | None = None,
    separate_copies: bool = False,
    min_images: int | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    device: Device = None,
) -> Reproduction:
    """Rebuild the paper's tables and figure: run the cells that are not yet done, and report all the finished ones.

    Args:
        data: Images with a class split.
        out: Folder for the runs and the tables. The same call resumes it.
        encoder: convnet64 or resnet12.
        learner: Any of pn, lr and rr.
        variant: The columns to run: any of phase1, mse, kl, mse-control and kl-control. `control` is the control of
            each loss that is run, and a recipe that was tuned without any loss.
        seeds: Seeds of phase 2. Default: `seed`.
        episodes: Test episodes for each cell.
        config: Settings on top of the benchmark's recipe: a TOML file, or a packaged recipe such as `paper`.
        init: Take phase 1 from this RUN.
        beside: The folder of another backbone's grid, to judge the claim about wider features.
        dry_run: Only list the work that is left, with a time estimate.

    Example:
        >>> plan = shotgap.reproduce("benchmark", out="grid", learner="pn", variant="mse", dry_run=True)
        >>> [work["name"] for work in plan.remaining]
        ['phase 1', 'mse-pn-seed0']
    """
    options, folder = Options.among(locals()), Path(out)
    require(
        encoder in trainable_names(), f"{option('encoder', encoder)} is not in the paper. Use convnet64 or resnet12."
    )
    for later_seed in seeds or ():
        check_seed(later_seed, "seeds")
    cells = [
        Cell(name, one, later_seed)
        for name in with_controls(_chosen("variant", variant, tuple(RECIPE_OF)))
        for one in _chosen("learner", learner, LEARNERS)
        for later_seed in ([options.seed] if name == "phase1" or not seeds else seeds)
    ]
    check_writable(folder, folder=True)
    with collected_warnings() as warnings:
        dataset = load(data, options.reading)
        require(dataset.images is not None, "The paper trains a backbone, so DATA must be images.")
        require(
            dataset.has_class_split and {"train", "test"} <= set(dataset.splits),
            f"DATA has no train and test classes. Give {option('benchmark')}.",
        )
        if options.reading.skip_bad:
            dataset = without_unreadable(dataset)
        grid = Grid(
            dataset,
            folder,
            benchmark_of(dataset, options.reading.benchmark),
            encoder,
            config,
            None if init is None else Path(init),
            episodes,
            options.seed,
            options.device,
        )
        _check_folder(grid)
        other_cells = {} if beside is None else _cells_beside(grid, cells, Path(beside))
        if not dry_run:
            write_document(grid.settings_file, {"settings": grid.settings})
            for cell in cells:
                grid.complete(cell)
        document = collect(grid, other_cells)
    result = Reproduction(
        **document,
        claims=judge(Results(document)),
        remaining=remaining_work(grid, cells) if dry_run else None,
        warnings=warnings,
    )
    if not dry_run:
        write_document(
            folder / "results.json", {key: value for key, value in result.to_dict().items() if key != "warnings"}
        )
        write_text(folder / "tables.md", as_markdown(result.blocks()))
        write_text(folder / "tables.tex", as_latex(result.blocks()))
        if (picture := figure_one(grid)) is not None:
            with replacing(folder / "figure1.png") as draft:
                draft.write_bytes(picture)
    return result


def _chosen(keyword: str, asked: str | Sequence[str], known: Sequence[str]) -> list[str]:
    names = [name.strip() for name in asked.split(",")] if isinstance(asked, str) else list(asked)
    require(names and set(names) <= set(known), f"{option(keyword, names)} is not in the grid. Use {first_few(known)}.")
    return [name for name in known if name in names]


def _check_folder(grid: Grid) -> None:
    file, settings = grid.settings_file, grid.settings
    if not file.exists():
        check_unused(grid.folder, allow_hidden=True)
        return
    stored = read_document(file)["settings"]
    # A recipe may have gained settings since, whose defaults are what it did then.
    stored["recipes"] = {name: Recipe().updated(one, file).as_json() for name, one in stored["recipes"].items()}
    changed = [name for name, value in settings.items() if stored.get(name) != value]
    require(
        not changed,
        f"{grid.folder} holds a grid with other settings ({first_few(changed)}). Repeat its options, "
        f"or choose another {option('out')}.",
    )


def _cells_beside(grid: Grid, planned: Sequence[Cell], folder: Path) -> dict[Cell, Finished]:
    named = option("beside", folder)
    require((folder / SETTINGS_FILE).is_file(), f"{named} holds no grid.")
    settings = read_document(folder / SETTINGS_FILE)["settings"]
    require(settings["encoder"] != grid.encoder, f"{named} is of {grid.encoder} too. Give another backbone's grid.")
    changed = [name for name in ("fingerprint", "episodes", "seed") if settings[name] != grid.settings[name]]
    require(not changed, f"{named} has other test episodes ({first_few(changed)}). Run both grids with the same.")
    cells, first = finished_cells(folder), Cell("phase1", "pn", grid.seed)
    require(
        first in cells and (first in planned or grid.file_of(first).exists()),
        f"Both grids need the cell of {option('variant', 'phase1')} with {option('learner', 'pn')}.",
    )
    return cells
