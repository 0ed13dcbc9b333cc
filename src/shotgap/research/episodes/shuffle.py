"""Many small draws without replacement at once."""

import numpy as np

from shotgap.data.dataset import Array

NO_ROW = -1  # pads a class that has fewer rows than were asked for


def draw_without_replacement(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` different numbers below each size, or NO_ROW past it. Asking for more only extends the answer."""
    deck_sizes = sizes.ravel()
    longest = max(int(deck_sizes.max()), 1)
    # The decks lie end to end, each as long as the longest.
    decks = np.tile(np.arange(longest, dtype=np.int16 if longest < 1 << 15 else np.int32), len(deck_sizes))
    deck_starts = np.arange(len(deck_sizes)) * longest
    drawn = np.full((count, len(deck_sizes)), NO_ROW)
    for turn in range(min(count, longest)):  # a turn of Fisher and Yates's shuffle, on every deck
        cards_left = np.maximum(deck_sizes - turn, 0)
        tops = deck_starts + turn
        picks = tops + (rng.random(len(deck_sizes)) * cards_left).astype(np.int64)
        drawn[turn] = np.where(cards_left > 0, decks[picks], NO_ROW)
        decks[picks] = decks[tops]
    return drawn.T.reshape(*sizes.shape, count)
