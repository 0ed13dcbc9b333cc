"""The paper's tables and figure: the grid of runs, the published figures, and the claims."""
