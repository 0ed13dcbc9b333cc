"""A run is a list of stages. Those of phase 1 follow one another; each of phase 2 starts from the end of phase 1."""

from dataclasses import dataclass

from shotgap._utils.storage.documents import Json
from shotgap.research.training.objectives import Objective, Setup, find_objective
from shotgap.research.training.objectives.episodic import Episodic


@dataclass(frozen=True)
class Stage:
    objective: Objective
    phase: int
    rate: float
    weight_decay: float
    beta: float | None = None
    freezes_batch_norm: bool = False

    @property
    def label(self) -> Json:
        """What its entries in the metrics start with."""
        return {"phase": self.phase} if self.beta is None else {"phase": self.phase, "beta": self.beta}


def stages_of(setup: Setup) -> list[Stage]:
    recipe = setup.recipe
    stages = [Stage(find_objective(recipe.objective)(setup), 1, recipe.rate, recipe.weight_decay)]
    for beta in recipe.betas if recipe.steps else []:
        objective = Episodic(setup, beta)
        stages.append(
            Stage(objective, 2, recipe.tuning_rate, recipe.tuning_weight_decay, beta, recipe.freeze_batch_norm)
        )
    return stages


def describe_candidate(entry: Json) -> str:
    """An entry of the metrics, in words."""
    if "start" in entry:
        starts = {"init": "phase 1 of the earlier run", "unchanged": "the features unchanged"}
        return starts.get(entry["start"], str(entry["start"]))
    words = [f"phase {entry['phase']}"]
    if "beta" in entry:
        words.append(f"beta {entry['beta']:g}")
    if "step" in entry:
        words.append(f"step {entry['step']:,}")
    return ", ".join(words)
