"""The `assert` engine."""
