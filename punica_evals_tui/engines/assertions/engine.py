"""Until the entry point has moved."""

from punica_evals_tui.engines.assertions import score as score
