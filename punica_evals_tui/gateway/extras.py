"""Moved to installed.py."""

from punica_evals_tui.gateway.installed import require_extra as require_extra
