"""What each process does in the test of a shared cache. It is apart so that they import little."""

import numpy as np

from shotgap.encoders.cache import open_cache


def write_rows(first):
    with open_cache("shared") as cache:
        for key in range(first, first + 100):
            cache.write(np.array([key]), {"output": np.full((1, 64), key)})
