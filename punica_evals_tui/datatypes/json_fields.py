"""Moved to json_values.py."""

from punica_evals_tui.datatypes.json_values import integer_or_none as integer_or_none
from punica_evals_tui.datatypes.json_values import number_or_none as number_or_none
from punica_evals_tui.datatypes.json_values import without_nulls as without_nulls
