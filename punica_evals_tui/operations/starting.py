"""What the front ends need to create a starter."""

from punica_evals_tui.datatypes.starters import KINDS
from punica_evals_tui.importing.starting import Started, create_starter

__all__ = ["KINDS", "Started", "create_starter"]
