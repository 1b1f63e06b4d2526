"""Episodes: rewards, endings and the step limit around the rules in `table.py`."""

import dataclasses
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from easthaven_env._util.checks import brief, switch, whole_number
from easthaven_env.engine.table import ACTIONS, DEAL, DESTINATIONS, LEVELS, RESIGN
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import DealsLike, check_level, deal_list, lay_out
from easthaven_env.game.observation import OBSERVATION_SIZE, read_tables
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.settings import MAX_EPISODE_STEPS, RewardLike, RewardWeights, reward_weights
from easthaven_env.jax import repeats
from easthaven_env.jax import table as t
from easthaven_env.jax.batching import usual_promotion
from easthaven_env.jax.table import from_records

MAX_STEPS_WITH_BAN = 100_000  # Each game keeps two bytes for every step of the limit.
_PILE_BIT = np.resize(1 << t.PILE, DEAL).astype(np.uint8)  # By action.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """One game, as a pytree. Under `vmap` each field gains a leading axis.

    The private fields hold the hidden cards. A fair policy reads only `observation` and
    `legal_action_mask`, and a fair search steps only what `Env.redraw` returns.

    Attributes:
        observation: `uint8[438]`, laid out as in `Easthaven-v0`.
        legal_action_mask: `bool[418]`, the actions allowed next. It is never empty.
        rewards: `float32[1]`, the last step's reward. As in Pgx, the axis counts players.
        terminated: `bool`. The game is won or resigned, or only `resign` is left.
        truncated: `bool`. The step limit is reached.
        illegal_action: `bool`. The last action was masked or out of range.
        is_success: `bool`. All 52 cards are on the foundations.
        step_count: `int32`, the steps taken, masked actions included.
    """

    observation: Array
    legal_action_mask: Array
    rewards: Array
    terminated: Array
    truncated: Array
    illegal_action: Array
    is_success: Array
    step_count: Array
    _table: t.Table = dataclasses.field(repr=False)
    _history: repeats.History = dataclasses.field(repr=False)

    def replace(self, **changes: Any) -> "State":
        """Return a copy with the named fields changed, as Pgx's wrappers expect."""
        return dataclasses.replace(self, **changes)


def _teach_flax() -> None:
    """Flax serialises only the classes that it has been told of."""
    from flax import serialization

    def restore(state: State, stored: dict[str, Any]) -> State:
        return State(**serialization.from_state_dict(vars(state), stored))

    serialization.register_serialization_state(
        State, lambda state: serialization.to_state_dict(vars(state)), restore, override=True
    )


with suppress(ImportError):
    _teach_flax()


@dataclasses.dataclass(frozen=True)
class Env:
    """`Easthaven-v0` as pure functions. Build one with `make`.

    It holds only its arguments, so it can be closed over or passed as a static argument.

    Attributes:
        rules: The `Rules` of the games that `init` and `from_deals` start.
        allow_repeats: Whether a move may return to a position already met.
        reveal: Whether observations show the hidden cards.
        reward: The weights `flip`, `foundation`, `step` and `win`.
        max_episode_steps: The step limit, or -1 for none.
        level: The level of `init`'s games, and of deals whose names have none.
        num_actions: 418, under Pgx's name.
        observation_shape: `(438,)`, under Pgx's name.
    """

    rules: Rules
    allow_repeats: bool
    reveal: bool
    reward: RewardWeights
    max_episode_steps: int
    level: int = LEVELS

    num_actions = ACTIONS
    observation_shape = (OBSERVATION_SIZE,)

    @partial(jax.jit, static_argnums=0)
    @usual_promotion()
    def init(self, key: Array) -> State:
        """Start one game on a random deal.

        Args:
            key: A JAX random key. The same key gives the same deal on any device.

        Returns:
            The game's first state.
        """
        return self._begin(t.lay_out(t.shuffled_deck(key), self.rules.bits, self.level))

    def from_deals(self, deals: DealsLike) -> State:
        """Start a batch of games on named deals. They are laid out on the host, outside `jit`.

        Args:
            deals: Text such as `"validation"` or `"pysol:1-500"`, or a list of deals, layouts and
                positions.

        Returns:
            A state with one row for each deal, even if there is only one.

        Raises:
            EasthavenError: A deal is not valid, or leaves a card unknown.
        """
        return self._begin_all(from_records(lay_out(deal_list(deals, self.level)), self.rules))

    def from_observations(
        self, observations: ArrayLike, key: Array, masks: ArrayLike | None = None
    ) -> State:
        """Start a batch of games that look like these observations, for a fair search in a policy.

        This works under `jit`. An observation holds neither the step count nor the positions met,
        so both start afresh. Each game has the rules that its observation names, and one made with
        `reveal=True` has the cards that it shows.

        Args:
            observations: Shape `(games, 438)`, as an env gave them.
            key: One JAX random key, which draws the hidden cards of every game.
            masks: Shape `(games, 418)`. The first move of each game then keeps to its mask.

        Returns:
            A state with one row for each observation.

        Raises:
            EasthavenError: A shape is wrong or, outside `jit`, no position gives an observation.
        """
        games = np.shape(observations)[:1]
        given: list[Any] = [("observations", observations, OBSERVATION_SIZE)]
        for name, rows, width in given + [("masks", masks, ACTIONS)] * (masks is not None):
            if np.shape(rows) != (*games, width):
                raise EasthavenError(
                    f"{name} must have shape (games, {width}), not {np.shape(rows)}"
                )
        if not isinstance(observations, jax.core.Tracer):
            read_tables(np.asarray(observations))
        return self._read_all(jnp.asarray(observations), key, masks)

    @partial(jax.jit, static_argnums=0)
    @usual_promotion()
    def _read_all(self, observations: Array, key: Array, masks: Array | None) -> State:
        tables = jax.vmap(t.read)(observations, jax.random.split(key, len(observations)))
        states = self._begin_all(tables)
        if masks is None:
            return states
        allowed = states.legal_action_mask & (jnp.asarray(masks) != 0)
        # The ban on repeats can leave only `resign`, which the rules alone would not offer.
        return states.replace(legal_action_mask=allowed.at[:, RESIGN].max(~allowed.any(axis=1)))

    @partial(jax.jit, static_argnums=0)
    @usual_promotion()
    def step(self, state: State, action: ArrayLike, key: Array | None = None) -> State:
        """Take one action in one game. Use `jax.vmap` for a batch.

        A masked or out-of-range action moves no card, uses a step and sets `illegal_action`.
        A finished game stays as it is, with a reward of 0 and `illegal_action` false.

        Args:
            state: One game.
            action: A whole number, normally from 0 to 417.
            key: Unused, since the deal fixes every card. Pgx's wrappers pass one.

        Returns:
            The next state.

        Raises:
            EasthavenError: While tracing, for a batch or an action that is not a whole number.
        """
        action = self._checked(state, action)
        live = ~(state.terminated | state.truncated)
        allowed = (action >= 0) & (action < ACTIONS) & t.pick(state.legal_action_mask, action)
        acts = live & allowed
        card, destination = jnp.divmod(jnp.clip(action, 0, DEAL - 1).astype("i4"), DESTINATIONS)
        move = card, destination, acts & (action < DEAL), acts & (action == DEAL)

        before, history = state._table, state._history
        if not self.allow_repeats:
            history = repeats.remember(history, before, *move)
        table = t.play(before, *move)
        piles = t.legal_moves(table)
        if not self.allow_repeats:
            piles = repeats.without_repeats(history, table, piles)
        mask, stuck = _action_mask(table, piles)

        flipped = jnp.sum(before.face_down - table.face_down)
        home, won = jnp.sum(table.foundations - before.foundations), t.is_won(table)
        reward = t.pick(_reward_table(self.reward), (flipped, home + 1, home * won))
        steps = state.step_count + live
        return State(
            observation=t.observe(table, self.reveal),
            legal_action_mask=mask,
            rewards=jnp.where(live, reward, 0)[None],
            terminated=state.terminated | (live & stuck) | (acts & (action == RESIGN)),
            truncated=(self.max_episode_steps > 0) & (steps >= self.max_episode_steps),
            illegal_action=live & ~allowed,
            is_success=won,
            step_count=steps,
            _table=table,
            _history=history,
        )

    @partial(jax.jit, static_argnums=0)
    @usual_promotion()
    def redraw(self, state: State, key: Array) -> State:
        """Shuffle the face-down and stock cards of one game, for a fair search.

        Args:
            state: One game.
            key: A JAX random key.

        Returns:
            A game that looks the same, with the same met positions and step count. Its hidden
            cards depend only on the key and on what is visible. Under `reveal`, the observation
            shows where they now lie.
        """
        _require_one_game(state)
        table = t.redraw(state._table, key)
        return state.replace(_table=table, observation=t.observe(table, self.reveal))

    @property
    def _history_size(self) -> int:
        return 1 if self.allow_repeats else self.max_episode_steps  # Orbax saves no empty array.

    def _checked(self, state: State, action: ArrayLike) -> Array:
        _require_one_game(state)
        action = jnp.asarray(action)
        if action.shape != () or not jnp.issubdtype(action.dtype, jnp.integer):
            raise EasthavenError(
                f"an action must be one whole number, not {action.dtype} of shape {action.shape}"
            )
        if not self.allow_repeats and len(state._history.notes) < self._history_size:
            raise EasthavenError("this state comes from an env with other arguments")
        return action.astype(int)

    def _begin(self, table: t.Table) -> State:
        no = jnp.bool_(False)
        state = State(
            observation=t.observe(table, self.reveal),
            legal_action_mask=_action_mask(table, t.legal_moves(table))[0],
            rewards=jnp.zeros(1, jnp.float32),
            terminated=no,
            truncated=no,
            illegal_action=no,
            is_success=t.is_won(table),
            step_count=jnp.int32(0),
            _table=table,
            _history=repeats.History(jnp.zeros(self._history_size, jnp.uint16), jnp.int32(0)),
        )
        # Loops under `shard_map` need even the constant fields to be sharded as the deck is.
        sharded = jnp.ones_like(table.deck[0], bool)
        return jax.tree.map(lambda part: jnp.where(sharded, part, part), state)

    @partial(jax.jit, static_argnums=0)
    @usual_promotion()
    def _begin_all(self, tables: t.Table) -> State:
        return jax.vmap(self._begin)(tables)


def make(
    rules: RulesLike = "standard",
    allow_repeats: bool = False,
    reveal: bool = False,
    reward: RewardLike = "shaped",
    max_episode_steps: int | None = MAX_EPISODE_STEPS,
    level: int = LEVELS,
) -> Env:
    """Build the JAX environment. The arguments and defaults are those of `Easthaven-v0`.

    Args:
        rules: A preset's name, the name of another mix, or a `Rules`.
        allow_repeats: `False` masks any move that would repeat a position.
        reveal: `True` also shows where the face-down and stock cards are.
        reward: `"shaped"`, `"sparse"`, or a mapping of the weights `flip`, `foundation`, `step`
            and `win`.
        max_episode_steps: The step limit; `None` means 500. No limit, written -1, or one above
            100,000 needs `allow_repeats=True`, since the met positions are kept in a fixed shape.
        level: From 1, the easiest, to 5, the whole game, for deals whose names have no level.

    Returns:
        An `Env`.

    Raises:
        EasthavenError: An argument is not valid.

    Example:
        ```python
        env = easthaven_env.jax.make(rules="kings")
        state = env.step(env.init(jax.random.key(0)), easthaven_env.DEAL)
        ```
    """
    limit = MAX_EPISODE_STEPS if max_episode_steps is None else max_episode_steps
    limit = whole_number("max_episode_steps", limit, -1, 2**31 - 1)
    if limit == 0:
        raise EasthavenError("max_episode_steps must be 1 or more, or -1 for no limit, not 0")
    allow_repeats = switch("allow_repeats", allow_repeats)
    if not allow_repeats and not 0 < limit <= MAX_STEPS_WITH_BAN:
        raise EasthavenError(
            f"max_episode_steps={limit} needs allow_repeats=True: in JAX, the ban on repeats "
            f"needs a limit of at most {MAX_STEPS_WITH_BAN:,} steps"
        )
    reveal = switch("reveal", reveal)
    return Env(
        Rules.of(rules), allow_repeats, reveal, reward_weights(reward), limit, check_level(level)
    )


def checked_env(env: Any) -> Env:
    if not isinstance(env, Env):
        raise EasthavenError(f"env must come from easthaven_env.jax.make, not be {brief(env)}")
    return env


def _require_one_game(state: State) -> None:
    if state.terminated.shape != ():
        raise EasthavenError(
            f"this takes one game, not a batch of shape {state.terminated.shape}; use jax.vmap"
        )


def _action_mask(table: t.Table, piles: Array) -> tuple[Array, Array]:
    """The mask from each card's allowed piles, and whether it holds only `resign`."""
    deal = t.can_deal(table)
    stuck = ~deal & (piles.max() == 0)
    moves = jnp.repeat(piles, DESTINATIONS) & _PILE_BIT != 0
    return jnp.append(moves, jnp.stack([deal, stuck | (table.stock == 0)])), stuck


def _reward_table(weights: RewardWeights) -> np.ndarray:
    """By flips, cards sent home plus 1, and wins. Summed in float64 as the compiled env does."""
    flips, home, wins = np.ogrid[:2, -1:2, :2]
    move = flips * weights.flip + home * weights.foundation + wins * weights.win
    return (weights.step + move).astype(np.float32)
