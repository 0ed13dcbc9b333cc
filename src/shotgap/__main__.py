"""`python -m shotgap`, which is also how torchrun starts it."""

from shotgap.cli import main

main()
