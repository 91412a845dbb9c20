"""Keys that work in every place, and act on what is selected there."""
