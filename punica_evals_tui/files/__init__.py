"""One module per file format: read, validate, locate errors, write safely."""
