"""Real files and a real HTTP server for the tests."""
