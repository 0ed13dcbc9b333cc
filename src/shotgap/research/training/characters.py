"""A mirrored character is another character, so training on Omniglot mirrors none unless it is told to."""

from contextlib import suppress
from pathlib import Path

from shotgap._utils.messages import InputError, option, warn
from shotgap.data.dataset import Dataset
from shotgap.data.omniglot import has_turns
from shotgap.encoders.run_folder import read_run
from shotgap.research.training.recipe import Recipe
from shotgap.research.training.run_writer import workplace_in


def began_with_mirrors(folder: Path | None, data: Dataset) -> bool:
    """Whether the folder holds an unfinished run that mirrors this data. It must go on as it began."""
    if folder is not None:
        with suppress(InputError):  # there is none, or resuming will say what is wrong with it
            run = read_run(workplace_in(folder))
            return run.trains == "backbone" and run.data.images == len(data) and run.recipe.get("flip") is True
    return False


def announce_mirroring(recipe: Recipe, usual: Recipe, data: Dataset) -> None:
    """`usual` is what the same command gives on other images."""
    if recipe.flip:
        warn(
            "This run mirrors Omniglot's characters, which makes other characters of them. "
            f"To train without, set flip = false through {option('config')}, in a new run."
        )
    elif usual.flip and not has_turns(data):  # whoever asks for the protocol expects it
        warn(
            "These are Omniglot's characters, so training does not mirror them as it does other images. "
            f"Set flip through {option('config')}: true to mirror them, or false to be rid of this warning."
        )
