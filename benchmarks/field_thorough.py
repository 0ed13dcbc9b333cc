"""As field.py, for the methods that need SigLIP. They take hours, and `thorough` is drawn only once."""

import logging

from common import arguments
from field import BASELINE, DRAWN_ONCE, DRAWS, NORMAL, PEERS, SIGLIP, accuracies, publish_means, results_for
from field_sets import tasks_in


def main() -> None:
    inputs = arguments(__doc__, "field", "work")
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    tasks = [task for task in tasks_in(inputs.field) if task.name in inputs.parts or not inputs.parts]
    peers = [BASELINE, *(name for name, (encoder, _) in PEERS.items() if encoder == SIGLIP)]
    results, sets = results_for(tasks, [*peers, NORMAL, *DRAWN_ONCE], inputs.work), [task.name for task in tasks]
    if inputs.parts:
        return
    title = f"Mean accuracy over {len(sets)} data sets, in %"
    means = {method: accuracies(results, sets, method, DRAWS).mean(axis=1) for method in peers}
    publish_means("field-siglip", f"{title}: {DRAWS} draws of labels", means)
    shown = (BASELINE, "logistic probe, SigLIP", NORMAL, *DRAWN_ONCE)
    first = {method: accuracies(results, sets, method, 1).mean(axis=1) for method in shown}
    publish_means("field-thorough", f"{title}: the first draw", first)


if __name__ == "__main__":
    main()
