"""Instruction classes as requests, and one module per provider."""
