"""The speed benchmark. Its method is in docs/speed.md."""
