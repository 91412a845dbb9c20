"""Until the entry point has moved."""

from punica_evals_tui.engines.assertions import check as check
