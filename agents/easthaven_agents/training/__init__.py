"""Training, which needs the `train` extra. `run.py` has the loop, and `trainer.py` an update."""
