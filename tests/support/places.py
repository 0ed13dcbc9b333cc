"""Where things lie in the checkout."""

from pathlib import Path

SUPPORT = Path(__file__).parent
STORED = SUPPORT.parent / "stored"
ROOT = SUPPORT.parent.parent
