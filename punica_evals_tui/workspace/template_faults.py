"""Moved to templates.py."""

from punica_evals_tui.workspace.templates import TemplateFault as TemplateFault
