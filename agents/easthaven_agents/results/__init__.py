"""Methods with several seeds: their statistics, and the scoreboard."""
