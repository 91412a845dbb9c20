"""The built-in suite. `prompts.py` is the source of truth; `make builtin` writes builtin.json."""
