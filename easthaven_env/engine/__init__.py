"""The compiled core. Kernels check nothing: callers validate first. See docs/internals.md.

A *table* is a position with its hidden cards, in 192 bytes. A *lane* is one game of an env: its
table, observation, history and supply of deals. Hidden cards live only in `table.deck`, and an
agent's table, which is rebuilt from the observation, has an empty deck.

This is what `env.step(363)` does in the opening of `pysol:1`, where it is the move `QD>4`:

1. `EasthavenEnv.step` checks that the action is in the space, and hands it to a `Batch` of one
   game. The vector env, the SB3 adapter and the evaluator hand theirs to a larger one.
2. `Batch.step` makes the output arrays and calls one kernel, `lanes.step_lanes`. That first looks
   for an action that must be refused, so an error leaves every game as it was.
3. `episode.advance` finds the action among the allowed ones. It is `8 * 45 + 3`: card 45, `QD`,
   to the fourth column.
4. `table.move_cards` links `QD` to `KS`. That uncovers a face-down card, so `flip` takes `AD`
   from the deck. Only a flip or a stock deal reads the deck.
5. The lane keeps its observation between steps, and `episode.play_move` rewrites only what
   changed: here 13 of the 438 bytes. It also adds up the reward, here for the flip.
6. `masks.py` finds the legal moves, as one set of cards for each destination, and drops any that
   would repeat a position. If only `resign` is left, the game ends.
7. The observation is copied out, and the sets are spread into the mask's 418 bytes.

The compiled agents may use the modules below, as `make lint` checks. The rest are the env's own.
"""

__all__ = ["chance", "jit", "machine", "masks", "observe", "pruning", "table"]
