"""From labelled images to a model. Start at `fit.py`."""
