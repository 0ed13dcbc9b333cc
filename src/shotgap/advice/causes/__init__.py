"""The causes of error, a file each. `base.py` has what they share, and `advice/diagnose.py` lists them."""
