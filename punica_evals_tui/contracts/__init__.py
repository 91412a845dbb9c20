"""The words everyone shares. No I/O."""
