"""The checked batch of games that every environment and the evaluator are built on."""

import os
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import (
    as_array,
    brief,
    one_of,
    seed_number,
    switch,
    whole_number,
)
from easthaven_env.engine import lanes as k
from easthaven_env.engine.chance import GAMMA, split_seeds
from easthaven_env.engine.observe import SIZE
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError, IllegalMoveError, ResetNeededError
from easthaven_env.game.deals import Deal, DealsLike, is_train, lay_out, parse_deal, parse_deals
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Position
from easthaven_env.game.rewards import RewardLike, reward_weights
from easthaven_env.game.rules import Rules, RulesLike

ENV_ID = "Easthaven-v0"
MAX_EPISODE_STEPS = 500
MAX_ENVS = 2**20
PROGRESS_REWARDS = {"shaped": 1 / 128, "sparse": 0.0}
_MIN_LANES_PER_THREAD = 512  # Fewer are stepped sooner than a thread wakes.
_NO_FINALS = np.empty((0, SIZE), np.uint8), np.empty((0, ACTIONS), np.int8)

Masks = NDArray[np.int8]
Options = Mapping[str, Any] | None


class Step(NamedTuple):
    """The results of a step, in arrays that the batch never touches again."""

    obs: Observation
    masks: Masks
    rewards: NDArray[np.float64]
    flags: NDArray[np.bool_]
    """Rows TERMINATED, TRUNCATED, ILLEGAL and WON."""
    final_obs: Observation
    """Under SAME_STEP, this and `final_masks` are set for lanes that ended, and only those."""
    final_masks: Masks


class Batch:
    """`size` games stepped by one kernel call. The keyword arguments are the environment's."""

    def __init__(
        self,
        size: int,
        autoreset: int,
        *,
        rules: RulesLike = "standard",
        allow_repeats: bool = False,
        reveal: bool = False,
        reward: RewardLike = "shaped",
        on_illegal: str = "ignore",
        deals: DealsLike | None = None,
        share_deals: bool = False,
        max_episode_steps: int | None = MAX_EPISODE_STEPS,
        num_threads: int = 1,
    ) -> None:
        self.size = whole_number("num_envs", size, 1, MAX_ENVS)
        self.rules = Rules.of(rules)
        self.reveal = switch("reveal", reveal)
        threads = whole_number("num_threads", num_threads, 1, 256)
        threads = max(1, min(threads, self.size // _MIN_LANES_PER_THREAD))
        self._shares_deals = switch("share_deals", share_deals)
        self._settings = np.zeros(1, k.SETTINGS)
        self._settings[0] = (
            _step_limit(max_episode_steps),
            *reward_weights(reward),
            self.size if share_deals else 1,
            autoreset,
            self.rules.bits,
            switch("allow_repeats", allow_repeats),
            self.reveal,
            one_of("on_illegal", on_illegal, ("ignore", "raise")) == "raise",
            is_train(deals),
        )
        self._final_rows = self.size if autoreset == k.SAME_STEP else 0
        self._deals = [] if deals is None or is_train(deals) else parse_deals(deals)
        self._listed = lay_out(self._deals)
        self._lanes = k.new_lanes(self.size)
        for stream in ("stream", "own_stream"):
            self._lanes[stream] = np.frombuffer(secrets.token_bytes(8 * self.size), np.uint64)
        self._lanes["next_listed"] = self._first_listed(np.arange(self.size))
        # Filled now, so that memory stays level. The spare columns keep rows apart in the cache.
        depth = min(_step_limit(max_episode_steps), MAX_EPISODE_STEPS) + 1
        self._histories = np.full((depth, self.size + 32), 0, np.uint16)
        self._longest = 1  # No history is longer.
        self._scratch = [np.zeros(ACTIONS, np.uint16) for _ in range(threads)]
        self._spans = list(pairwise(self.size * i // threads for i in range(threads + 1)))
        self._pool: tuple[int, ThreadPoolExecutor] | None = None
        self._started = False
        _keep_pages(self.size + self._final_rows)

    def _first_listed(self, lane: Any) -> Any:
        return lane % len(self._deals) if self._shares_deals and self._deals else 0

    def reset(
        self,
        seeds: Sequence[int | None],
        options: Sequence[Options],
        chosen: NDArray[np.bool_] | None = None,
    ) -> tuple[Observation, Masks]:
        """Start new games in the chosen lanes, or in all. Bad input changes nothing."""
        for name, entries in (("seeds", seeds), ("options", options)):
            if len(entries) != self.size:
                raise EasthavenError(
                    f"a list of {name} must have {self.size} entries, not {len(entries)}"
                )
        if chosen is not None and not chosen.all():
            self.require_started()
        indices = list(range(self.size)) if chosen is None else np.flatnonzero(chosen).tolist()
        numbers = {i: seed_number(seeds[i]) for i in indices if seeds[i] is not None}
        starts = {i: start for i in indices if (start := _parse_options(options[i])) is not None}

        lanes = self._lanes
        orders = np.full(self.size, k.KEEP, np.uint8)
        orders[indices] = k.NEXT
        if numbers:
            seeded = np.array(list(numbers))
            lanes["stream"][seeded] = np.array([*numbers.values()], "u8")
            own, places = lanes["stream"][seeded], np.zeros_like(seeded)
            if isinstance(seeds, range):  # One seed for the whole batch.
                own[:], places = seeds[0], seeded
            split_seeds(own, places, own)
            lanes["own_stream"][seeded] = own
            lanes["next_listed"][seeded] = self._first_listed(seeded)
            orders[seeded] = k.NEXT if self._deals or self._settings["train"][0] else k.NUMBERED
        for index, start in starts.items():
            # The stream draws any unknown cards, and moves on so that they differ next time.
            stream = int(lanes["stream"][index])
            lanes["table"][index] = lay_out([start], stream)[0]
            lanes["stream"][index] = (stream + int(GAMMA)) % 2**64
            orders[index] = k.GIVEN
        obs, masks = np.empty((self.size, SIZE), np.uint8), np.empty((self.size, ACTIONS), np.int8)
        k.reset_lanes(lanes, self._settings, self._listed, self._scratch[0], orders, obs, masks)
        self._started = True
        return obs, masks

    def step(self, actions: NDArray[np.int64]) -> Step:
        """Take one action a lane, given in the form that `check_actions` returns."""
        self.require_started()
        if fault := k.find_fault(self._lanes, self._settings, actions):
            raise self._refusal(fault, actions)
        size, finals = self.size, _NO_FINALS
        if self._final_rows:
            finals = np.empty((size, SIZE), np.uint8), np.empty((size, ACTIONS), np.int8)
        step = Step(
            np.empty((size, SIZE), np.uint8),
            np.empty((size, ACTIONS), np.int8),
            np.empty(size),
            np.empty((4, size), np.bool_),
            *finals,
        )
        # Make room and count first, so that Ctrl-C at any line leaves the next step in bounds.
        if self._longest >= len(self._histories):
            self._grow_histories()
        self._longest += 1
        state = (self._lanes, self._settings, self._listed, self._histories)
        if len(self._spans) == 1:
            self._longest = k.step_lanes(*state, self._scratch[0], actions, *step, 0, size)
        else:
            self._longest = self._step_in_threads(state, actions, step)
        return step

    def _grow_histories(self) -> None:
        self._histories = np.concatenate([self._histories, np.zeros_like(self._histories)])

    def _step_in_threads(self, state: tuple[Any, ...], actions: Any, step: Step) -> int:
        # A forked child inherits the pool but not its threads.
        if self._pool is None or self._pool[0] != os.getpid():
            self._pool = os.getpid(), ThreadPoolExecutor(len(self._spans) - 1)
        calls: list[Any] = [
            (*state, scratch, actions, *step, *span)
            for scratch, span in zip(self._scratch, self._spans, strict=True)
        ]
        mine, *others = calls
        futures = [self._pool[1].submit(k.step_lanes, *arguments) for arguments in others]
        try:
            return max(k.step_lanes(*mine), *(future.result() for future in futures))
        except BaseException:  # After Ctrl-C, no thread may still be writing to the lanes.
            wait(futures)
            raise

    def _refusal(self, fault: int, actions: NDArray[np.int64]) -> EasthavenError:
        index, cause = divmod(fault, 4)
        where = f" in env {index}" if self.size > 1 else ""
        if cause == k.ENDED:
            return ResetNeededError(f"the episode{where} has ended; call reset() first")
        if cause == k.MASKED:
            return IllegalMoveError(f"{MOVE_NAMES[actions[index]]} is masked{where}")
        return EasthavenError(
            f"action{where} must be from 0 to {ACTIONS - 1}, not {actions[index]}"
        )

    def require_started(self) -> None:
        if not self._started:
            raise ResetNeededError("there is no game yet; call reset() first")

    def masks(self) -> NDArray[np.bool_]:
        self.require_started()
        masks = np.empty((self.size, ACTIONS), np.int8)
        k.write_masks(self._lanes, masks)
        return masks.view(np.bool_)

    def position(self, index: int, reveal: bool) -> Position:
        self.require_started()
        return Position.from_table(self._lanes["table"][index : index + 1], reveal)

    def last_move(self, index: int) -> str | None:
        """The latest move made in a lane's episode."""
        action = int(self._lanes["last_move"][index])
        return MOVE_NAMES[action] if action >= 0 else None

    def close(self) -> None:
        if self._pool is not None and self._pool[0] == os.getpid():
            self._pool[1].shutdown()
        self._pool = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None}


def check_actions(actions: Any, size: int, name: str = "actions") -> NDArray[np.int64]:
    """Check the shape and type of a batch of actions. `Batch.step` checks their values."""
    array = as_array(name, actions)
    if array.shape != (size,):
        raise EasthavenError(f"{name} must have shape ({size},), not {array.shape}")
    if array.dtype.kind not in "iu":
        raise EasthavenError(f"{name} must be whole numbers, not {array.dtype}")
    return array.astype(np.int64)  # A copy, so that nothing can change it once it is checked.


def _keep_pages(rows: int) -> None:
    """Stop glibc from handing a step's outputs back to the system, to fault them in again.

    It keeps twice the largest block freed so far, counting only blocks under 32 MB.
    """
    np.empty(min(2 * rows * (SIZE + ACTIONS), 31 * 2**20), np.uint8)


def _step_limit(steps: Any) -> int:
    if steps is None or (isinstance(steps, int | np.integer) and steps == -1):
        return 2**62
    return whole_number("max_episode_steps", steps, 1, 2**62)


def _parse_options(options: Options) -> Deal | None:
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise EasthavenError(f"options must be a dict, not {brief(options)}")
    # Minari's collector leaves its own switch among the options.
    ours = {key: value for key, value in options.items() if key != "minari_autoseed"}
    return parse_deal(ours) if ours else None
