"""The studies behind the docs' figures, and the docs' generators. Run `python -m tools --help`."""
