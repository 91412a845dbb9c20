"""The files that `import` copies into a workspace, to run what only promptfoo's own rules can."""
