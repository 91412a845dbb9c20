"""What a suite measures: an instruction class on a model, a capability, or recorded answers."""
