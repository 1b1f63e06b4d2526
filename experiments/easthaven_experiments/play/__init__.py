"""Easthaven for people: one game in progress, with a window and a terminal as its two fronts."""
