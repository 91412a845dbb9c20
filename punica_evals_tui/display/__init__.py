"""Figures and untrusted text, made fit for a terminal, JUnit or Markdown."""
