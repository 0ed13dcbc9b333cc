"""Accuracy, confidence intervals, folds and confusions. Nothing here imports torch."""
