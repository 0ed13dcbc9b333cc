"""The options that several functions share. Each is declared here once: its type, default, help and checks.

The flags, the docstrings and the reference pages are made from these declarations. Nothing here may import torch or
NumPy, since `shotgap --help` reads it.
"""
