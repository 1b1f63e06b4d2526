"""Draw positions: as text, as a picture, or in a window."""
