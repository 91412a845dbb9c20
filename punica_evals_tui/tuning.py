"""Replaced by own_process.py."""

from punica_evals_tui.own_process import set_up_process as tune_process

__all__ = ["tune_process"]
