"""The paper's side: episodes, RCD training, and its tables. `fit`, `predict` and `label` load none of it."""
