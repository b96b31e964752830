"""Training of the default model. Nothing else in the project imports torch."""
