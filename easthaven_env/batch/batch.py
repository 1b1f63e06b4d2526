"""The checked batch of games that every environment, and the evaluator, steps."""

import secrets
import threading
import zlib
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import warn
from easthaven_env._util.workers import Crew
from easthaven_env.batch.config import OF_DEALS, BatchConfig, checked
from easthaven_env.batch.dealer import (
    Dealer,
    Options,
    Seeds,
    parse_options,
    parse_seeds,
    spread_seed,
)
from easthaven_env.engine import bulk
from easthaven_env.engine import lanes as k
from easthaven_env.engine.chance import GAMMA
from easthaven_env.engine.episode import LANE, NAMED
from easthaven_env.engine.machine import aligned
from easthaven_env.engine.observe import SIZE
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError, ResetNeededError
from easthaven_env.game import meter
from easthaven_env.game.deals import Deal, lay_out
from easthaven_env.game.games import Games, as_games, records_of, require_rules
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Position
from easthaven_env.game.records import (
    Names,
    Records,
    Rows,
    keep_pages,
    masks_of,
    name_deals,
    observations_of,
)
from easthaven_env.game.rules import Rules
from easthaven_env.game.settings import MAX_EPISODE_STEPS, is_list, make_settings, refusal

_MIN_LANES_PER_THREAD = 512  # Fewer are stepped sooner than a thread wakes.
_NO_ROWS = np.empty((0, SIZE), np.uint8), np.empty((0, ACTIONS), np.int8)
_JUDGED_ACTIONS, _NEARLY_ALL = 2000, 0.9
_UNMASKED = (
    f"nearly all of the last {_JUDGED_ACTIONS:,} actions were masked and moved no card. A learner "
    "must choose within info['action_mask'], as MaskablePPO does: "
    "see docs/integrations.md#learners-without-masks"
)

Masks = NDArray[np.int8]


Step = tuple[Observation, Masks, NDArray[np.float64], NDArray[np.bool_], Observation, Masks]
"""Observations, masks, rewards, flags, final observations and final masks.

The rows of the flags are TERMINATED, TRUNCATED, ILLEGAL and WON. The two final arrays are empty,
except under SAME_STEP, where they are set for the lanes that ended and only those.
"""


class Batch:
    """Games stepped by one kernel call. `config` holds its checked arguments."""

    def __init__(self, config: BatchConfig, autoreset: int, copy: bool = True) -> None:
        self.config = config = replace(
            config, **{n: checked(n, v) for n, v in vars(config).items()}
        )
        self.size, self.copy, self._autoreset = config.num_envs, copy, autoreset
        self._lock = threading.Lock()
        self._use(config, Dealer(config))
        self._rows = np.arange(self.size)
        self._lanes = aligned(self.size, LANE)
        self._rewind(self._rows)
        self.draw_streams(secrets.token_bytes)
        # With `report_deal`: a name for each lane's own use, then those of the listed deals.
        self._names = self._name_table() if config.report_deal else None
        # Filled now, so that memory stays level. The spare columns keep rows apart in the cache.
        depth = min(int(self._settings["max_steps"][0]), MAX_EPISODE_STEPS) + 1
        self._histories = np.full((depth, self.size + 32), 0, np.uint16)
        self._longest = 1  # No history is longer.
        threads = max(1, min(config.num_threads, self.size // _MIN_LANES_PER_THREAD))
        self._scratch = [np.zeros(ACTIONS, np.uint16) for _ in range(threads)]
        self._spans = _spans(self.size, threads)
        self._crew = Crew(threads - 1)
        self._share_outputs()
        self.started, self._unstarted = False, np.ones(self.size, np.bool_)
        self._taken = self._masked = 0
        self._may_warn = autoreset != k.PAUSE  # An evaluation reports its masked actions itself.
        keep_pages(self.size * (SIZE + ACTIONS) * (1 + (autoreset == k.SAME_STEP)))

    def _share_outputs(self) -> None:
        """Without `copy`, steps show the lanes' own observations, and reuse one array of masks."""
        self._shared = None
        if not self.copy:
            obs = self._lanes["obs"]
            obs.flags.writeable = False
            self._shared = obs, np.empty((self.size, ACTIONS), np.int8)

    def configure(self, **changes: Any) -> None:
        """Change some arguments in the middle of the games. Bad ones change nothing."""
        config = replace(self.config, **{n: checked(n, v) for n, v in changes.items()})
        earlier = self.dealer
        dealer = Dealer(config, earlier) if changes.keys() & OF_DEALS else earlier
        with self._alone():
            self._use(config, dealer)
            if dealer is not earlier:
                self._rewind(self._rows)
            if config.report_deal and dealer.listed is not earlier.listed:
                self._keep_names(_name_all(self._lanes, self._names))
                self._names = self._name_table(self._names)

    def _use(self, config: BatchConfig, dealer: Dealer) -> None:
        game = config.rules, config.allow_repeats, config.reveal
        settings = make_settings(*game, config.reward, config.on_illegal, config.max_episode_steps)
        settings["autoreset"], settings["supply"] = self._autoreset, dealer.supply
        settings["list_stride"] = self.size if config.share_deals else 1
        settings["first_name"], settings["mixed"] = self.size, len(dealer.levels)
        settings["levels"] = sum(level << 3 * part for part, level in enumerate(dealer.levels))
        config.deals, config.deal_weights = dealer.deals, dealer.deal_weights
        self.config, self.dealer, self._settings = config, dealer, settings

    def _rewind(self, rows: Rows, seeds: Seeds | None = None) -> None:
        """Send lanes to the start of a listed set, which a seed moves."""
        if self.config.share_deals:  # One start for all, so that together they play it whole.
            places = rows + (self.dealer.places(seeds.roots[:1]) if seeds else 0)
        else:
            places = self.dealer.places(seeds.numbers) if seeds else 0 * rows
        self._lanes["next_listed"][rows] = places

    def _name_table(self, earlier: Any = None) -> Names:
        own = np.empty(self.size, object) if earlier is None else earlier[: self.size]
        return np.concatenate([own, np.array([deal.name for deal in self.dealer.listed], object)])

    def _keep_names(self, names: Names) -> None:
        self._names[: self.size] = names  # type: ignore[index]
        self._lanes["source"], self._lanes["deal"] = NAMED, self._rows

    def draw_streams(self, random_bytes: Any) -> None:
        for stream in ("stream", "own_stream"):
            self._lanes[stream] = np.frombuffer(random_bytes(8 * self.size), np.uint64)

    def _alone(self) -> Any:
        if self._lock.locked():
            raise EasthavenError(
                "another thread is using this environment; give each thread one of its own"
            )
        return self._lock

    def reset(
        self, seeds: Any = None, options: Options | list[Any] = None, rows: Any = None
    ) -> tuple[Observation, Masks]:
        """Start new games in these lanes, or in all, and show those. Bad input changes nothing.

        `seeds` and `options` are each one for the whole batch, or a list with an entry a lane.
        """
        rows = self._rows if rows is None else rows
        if is_list(seeds):
            seeded = parse_seeds(self._entries("seeds", seeds, rows))
        else:
            seeded = None if seeds is None else spread_seed(seeds, rows, self.size)
        if isinstance(options, list):
            entries = self._entries("options", options, rows).items()
            starts = {
                i: deal
                for i, one in entries
                if (deal := parse_options(one, self.config.level)) is not None
            }
            return self._start(rows, seeded, list(starts), list(starts.values()))
        start = parse_options(options, self.config.level)
        return self._start(rows, seeded, slice(None), [] if start is None else [start] * len(rows))

    def reset_one(self, row: int, seed: Any, options: Options) -> tuple[Observation, Masks]:
        """Reset one lane as the single environment is reset."""
        seeded = None if seed is None else parse_seeds({0: seed})
        start = parse_options(options, self.config.level)
        return self._start(self._rows[row : row + 1], seeded, [0], [] if start is None else [start])

    def _start(
        self, rows: Rows, seeds: Seeds | None, given: Any, starts: list[Deal]
    ) -> tuple[Observation, Masks]:
        """`given` are the places in `rows` that start from `starts`."""
        with self._alone():
            lanes, dealer = self._lanes, self.dealer
            if meter.active:
                numbers = seeds.numbers.tolist() if seeds and dealer.supply == k.ANY_DEAL else []
                meter.active.deal(dealer.held_out | meter.held_out(map(Deal, numbers)))
            orders = np.zeros(len(rows), np.uint8)
            if seeds:
                seeded = rows[seeds.places]
                k.seed_lanes(lanes, seeded, seeds.numbers, seeds.roots, seeds.branches)
                self._rewind(seeded, seeds)
                orders[seeds.places] = k.SEEDS_DEAL
            if starts:
                # The stream draws any unknown cards, and moves on so that they differ next time.
                lanes["table"][rows[given]] = lay_out(starts, lanes["stream"][rows[given]])
                lanes["stream"][rows[given]] += GAMMA
                orders[given] = k.LAID_OUT
                if self._names is not None:
                    self._names[rows[given]] = np.array([d.name for d in starts], object)
            outputs = _outputs(len(rows))
            supply = self._settings, dealer.tables, dealer.odds
            k.reset_lanes(lanes, *supply, rows, orders, *outputs)
            if seeds:  # Or lane 1 of one seed would go on as lane 0 of the next.
                later = seeded[seeds.branches > 0]
                lanes["stream"][later] = lanes["own_stream"][later]
            if not self.started:
                self._unstarted[rows] = False
                self.started = not self._unstarted.any()
        return outputs

    def _entries(self, name: str, entries: Any, rows: Rows) -> dict[int, Any]:
        if len(entries) != self.size:
            raise EasthavenError(
                f"a list of {name} must have {self.size} entries, not {len(entries)}"
            )
        return {i: entries[row] for i, row in enumerate(rows.tolist()) if entries[row] is not None}

    def step(self, actions: NDArray[np.int64], masks: Masks | None = None) -> Step:
        """Take one action a lane, as `check_actions` returns them. `masks` is an array to fill."""
        if not self.started:
            self.require_started()
        size = self.size
        if self._shared:
            shown, masks = self._shared
            obs = _NO_ROWS[0]
        else:
            shown = obs = np.empty((size, SIZE), np.uint8)
            masks = np.empty((size, ACTIONS), np.int8) if masks is None else masks
        finals = _outputs(size) if self._autoreset == k.SAME_STEP else _NO_ROWS
        rest = masks, np.empty(size), np.empty((4, size), np.bool_), *finals
        with self._alone():
            # Make room and count first, so that Ctrl-C at any line leaves the next step in bounds.
            longest, dealer = self._longest, self.dealer
            if longest >= len(self._histories):
                self._make_room(longest)
            self._longest += 1
            state = self._lanes, self._settings, dealer.tables, self._histories, dealer.odds
            if len(self._spans) == 1:
                results = k.step_lanes(*state, self._scratch[0], actions, obs, *rest, 0, size)
            else:
                results = self._step_in_threads(state, actions, (obs, *rest))
            fault, now_longest, taken, masked = results
            self._longest = longest if fault else now_longest
        if fault:
            raise refusal(fault, actions, self._lanes, "env")
        if meter.active:
            meter.active.count(taken if self._autoreset == k.PAUSE else size)
        self._taken += taken
        self._masked += masked
        if self._taken >= _JUDGED_ACTIONS:
            self._judge_actions()
        return shown, *rest

    def _make_room(self, longest: int) -> None:
        while longest >= len(self._histories):
            self._histories = np.concatenate([self._histories, np.zeros_like(self._histories)])

    def _step_in_threads(self, state: tuple[Any, ...], actions: Any, outputs: Any) -> Any:
        if fault := k.find_fault(self._lanes, self._settings, actions):
            return fault, 0, 0, 0
        calls: list[Any] = [
            (*state, scratch, actions, *outputs, *span)
            for scratch, span in zip(self._scratch, self._spans, strict=True)
        ]
        _, longest, taken, masked = zip(*self._crew.run(k.step_lanes, calls), strict=True)
        return 0, max(longest), sum(taken), sum(masked)

    def _judge_actions(self) -> None:
        unmasked = self._masked >= _NEARLY_ALL * self._taken
        self._taken = self._masked = 0
        if unmasked and self._may_warn:
            self._may_warn = False
            warn(_UNMASKED)

    def get_state(self) -> Games:
        self.require_started()
        with self._alone():
            settings = self._settings.copy()
            settings["autoreset"] = k.PAUSE
            state = Records.blank(self.size, bulk.count_notes(self._lanes, self._rows), settings)
            bulk.save(self._lanes, self._histories, state.lanes, state.notes, self._supply())
            if self.config.report_deal:
                state.names = _name_all(self._lanes, self._names)
                state.lanes["source"], state.lanes["deal"] = NAMED, self._rows
        return as_games(state)

    def _supply(self) -> int:
        return zlib.crc32(self._settings["list_stride"].tobytes(), self.dealer.checksum)

    def set_state(self, games: Games) -> None:
        state = records_of(games)
        saved = state.lanes
        if len(saved) != self.size:
            raise EasthavenError(f"the state must hold {self.size} games, not {len(saved)}")
        require_rules(state, Rules.of(self.config.rules))
        if state.settings["allow_repeats"][0] != (repeats := self.config.allow_repeats):
            raise EasthavenError(f"the state must have allow_repeats={repeats} too")
        if self._autoreset == k.SAME_STEP and saved["ended"].any():
            raise EasthavenError(
                f"game {saved['ended'].argmax()} of the state has ended, and an environment that "
                "resets in the same step holds only games that go on"
            )
        with self._alone():
            self._longest = max(self._longest, int(saved["remembered"].max()))
            self._make_room(self._longest)
            lanes, reveal = self._lanes, self.config.reveal
            bulk.restore(saved, state.notes, lanes, self._histories, reveal, self._supply())
            if self.config.report_deal:
                self._keep_names(_name_all(saved, state.names))
            self.started = True

    def ended_deals(self, ended: NDArray[np.bool_]) -> Names:
        """The deals of the games that ended in the last step, and None for the others."""
        return name_deals(self._lanes, ended, self._names, self._autoreset == k.SAME_STEP)

    def require_started(self) -> None:
        if not self.started:
            raise ResetNeededError("there is no game yet; call reset() first")

    def observations(self) -> Observation:
        self.require_started()
        return observations_of(self._lanes)

    def masks(self, rows: slice = slice(None), out: Any = None) -> NDArray[np.bool_]:
        self.require_started()
        return masks_of(self._lanes[rows], out)

    def position(self, index: int, reveal: bool) -> Position:
        self.require_started()
        return Position.from_table(self._lanes["table"][index : index + 1], reveal)

    def scene(self, index: int) -> tuple[Position, str | None]:
        """What a picture of a lane shows: its position and its latest move."""
        position, action = self.position(index, self.config.reveal), self._lanes["last_move"][index]
        return position, MOVE_NAMES[action] if action >= 0 else None

    def steps(self, index: int) -> int:
        """Those taken in a lane's episode."""
        return int(self._lanes["steps"][index])

    def close(self) -> None:
        self._crew.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_lock": None, "_shared": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_lock": threading.Lock()}
        self._share_outputs()


def _spans(size: int, threads: int) -> list[tuple[int, int]]:
    """The calling thread takes more, since it is at work while the others wake."""
    start = min(size // 8, _MIN_LANES_PER_THREAD)
    ends = [start + (size - start) * thread // threads for thread in range(1, threads + 1)]
    return list(pairwise([0, *ends]))


def _outputs(size: int) -> tuple[Observation, Masks]:
    return np.empty((size, SIZE), np.uint8), np.empty((size, ACTIONS), np.int8)


def _name_all(lanes: Any, names: Names | None) -> Names:
    return name_deals(lanes, np.ones(len(lanes), np.bool_), names)
