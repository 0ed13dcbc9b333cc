"""Which rows make each task. Indices only: nothing here sees a feature."""
