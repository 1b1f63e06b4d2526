"""Training, which needs the `train` extra."""
