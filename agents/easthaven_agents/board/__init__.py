"""The scoreboard: one protocol for learners, its files, and what they show."""
