"""Show games that agents, the solver or people have played."""
