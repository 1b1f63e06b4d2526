"""The card network on hand-made features, in compiled kernels."""
