"""The batch of games that the three environments step, and the members that they share."""
