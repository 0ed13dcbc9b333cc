"""Why the model that `fit` would ship errs, and what to do about it."""
