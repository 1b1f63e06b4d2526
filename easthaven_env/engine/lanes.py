"""An environment's episodes, many at once: the supply of deals, resets and autoreset."""

from typing import Any

import numpy as np

from easthaven_env.engine import observe as o
from easthaven_env.engine.chance import GAMMA, below, lay_out_number, mix, split
from easthaven_env.engine.episode import (
    LANE,
    NAMED,
    NUMBERED,
    Lane,
    LaneArray,
    Settings,
    SettingsArray,
    advance,
    begin,
)
from easthaven_env.engine.jit import (
    Array,
    BoolRows,
    Bools,
    ByteRows,
    Bytes,
    DoubleRows,
    Doubles,
    Ints,
    MaskRows,
    ShortRows,
    Shorts,
    Words,
    inline,
    kernel,
    routine,
)
from easthaven_env.engine.machine import CACHE_LINE, as_int, copy, prefetch
from easthaven_env.engine.masks import is_allowed, write_mask
from easthaven_env.engine.table import ACTIONS, LEVELS, TableArray, is_won

NEXT_STEP, SAME_STEP, DISABLED, PAUSE = range(4)  # PAUSE leaves an ended lane as it is.
TERMINATED, TRUNCATED, ILLEGAL, WON = range(4)  # Rows of `flags`.
OUTSIDE_SPACE, MASKED, ENDED = range(1, 4)  # Why `find_fault` refuses an action.
ANY_DEAL, TRAINING, IN_ORDER, AT_RANDOM = range(4)  # The supply of deals.
NEXT, SEEDS_DEAL, LAID_OUT = range(3)  # Where `reset_lanes` takes a lane's table from.
FIRST_TRAINING_DEAL = np.uint64(2**32)
_LANE_BYTES = LANE.itemsize


@inline
def _draw(lane: Lane) -> np.uint64:
    lane.own_stream += GAMMA
    return mix(lane.own_stream)


@inline
def _weighted_place(odds: Array, bits: np.uint64) -> int:
    """The first place whose running sum is above a uniform number.

    Row `i` of `odds` holds that sum, and where to start looking for numbers from `i / len(odds)`.
    """
    uniform = (bits >> np.uint64(11)) * 2.0**-53
    place = as_int(odds[as_int(uniform * len(odds)), 1])
    while odds[place, 0] <= uniform:
        place += 1
    return place


@routine
def take_next_deal(lane: Lane, settings: Settings, listed: Array, odds: Array) -> None:
    if len(listed):
        if settings.supply != AT_RANDOM:
            place = lane.next_listed % len(listed)
            lane.next_listed = place + settings.list_stride
        elif len(odds):
            place = _weighted_place(odds, _draw(lane))
        else:
            place = below(_draw(lane), len(listed))
        copy(lane.table, listed[place])
        lane.source, lane.deal = NAMED, settings.first_name + place
    else:
        if settings.supply == TRAINING:
            lane.deal = 0
            while lane.deal < FIRST_TRAINING_DEAL:
                lane.deal = _draw(lane)
        else:
            lane.stream += GAMMA
            lane.deal = mix(lane.stream)
        part = below(_draw(lane), settings.mixed) if settings.mixed > 1 else 0
        lane.source, lane.level = NUMBERED, settings.levels >> 3 * part & 7
        lay_out_number(lane.table, lane.deal, lane.level)


@inline
def _restart(lane: Lane, settings: Settings) -> None:
    lane.table.rules, lane.reveal = settings.rules, settings.reveal
    begin(lane)


@inline
def write_lane(lane: Lane, obs: Array, mask: Array) -> None:
    copy(obs, lane.obs)
    write_mask(lane.allowed, mask)


@kernel
def write_masks(lanes: LaneArray, masks: MaskRows) -> None:
    for index in range(len(lanes)):
        write_mask(lanes[index].allowed, masks[index])


@kernel
def write_observations(lanes: LaneArray, obs: ByteRows) -> None:
    for index in range(len(lanes)):
        copy(obs[index], lanes[index].obs)


@kernel
def list_deals(lanes: LaneArray, chosen: Bools, last: bool, rows: Ints, deals: Words) -> Any:
    """List the chosen lanes' deals, NUMBERED ones from the front and NAMED ones from the back.

    Return where the first kind ends and the second starts, and whether any of the first kind has a
    lower level.
    """
    front, back, lower = 0, len(rows), False
    for row in range(len(lanes)):
        if chosen[row]:
            lane = lanes[row]
            source, deal = (lane.last_source, lane.last_deal) if last else (lane.source, lane.deal)
            if source == NUMBERED:
                rows[front], deals[front] = row, deal
                front += 1
                lower |= (lane.last_level if last else lane.level) != LEVELS
            elif source == NAMED:
                back -= 1
                rows[back], deals[back] = row, deal
    return front, back, lower


@kernel
def seed_lanes(lanes: LaneArray, rows: Ints, seeds: Words, roots: Words, branches: Ints) -> None:
    for index in range(len(rows)):
        lane = lanes[rows[index]]
        lane.stream = seeds[index]
        lane.own_stream = split(roots[index], branches[index])


@kernel
def reset_lanes(
    lanes: LaneArray,
    settings_array: SettingsArray,
    listed: TableArray,
    odds: DoubleRows,
    rows: Ints,
    orders: Bytes,
    obs: ByteRows,
    masks: MaskRows,
) -> None:
    """Start the lanes in `rows`. The last three arrays have an entry for each of those."""
    settings = settings_array[0]
    for index in range(len(rows)):
        lane = lanes[rows[index]]
        if orders[index] == LAID_OUT:
            lane.source, lane.deal = NAMED, rows[index]
        elif orders[index] == SEEDS_DEAL and settings.supply == ANY_DEAL:
            lane.source, lane.deal, lane.level = NUMBERED, lane.stream, settings.levels
            lay_out_number(lane.table, lane.deal, lane.level)
        else:
            take_next_deal(lane, settings, listed, odds)
        _restart(lane, settings)
        write_lane(lane, obs[index], masks[index])


@routine
def first_fault(lanes: Array, settings: Settings, actions: Array) -> int:
    """Return `4 * lane + cause` for the first action that must be refused, or 0."""
    highest = np.uint64(0)
    for index in range(len(lanes)):  # With no early exit, this loop is vectorised.
        highest = max(highest, np.uint64(actions[index]))
    for index in range(len(lanes) if highest >= ACTIONS else 0):
        if not 0 <= actions[index] < ACTIONS:
            return 4 * index + OUTSIDE_SPACE
    if settings.autoreset == DISABLED or settings.refuse_illegal:
        for index in range(len(lanes)):
            if lanes[index].ended:
                if settings.autoreset == DISABLED:
                    return 4 * index + ENDED
            elif settings.refuse_illegal and not is_allowed(lanes[index].allowed, actions[index]):
                return 4 * index + MASKED
    return 0


@kernel
def find_fault(lanes: LaneArray, settings_array: SettingsArray, actions: Ints) -> int:
    return first_fault(lanes, settings_array[0], actions)


@inline
def _fetch_ahead(lanes: Array, obs: Array, masks: Array, index: int) -> None:
    """Outputs are new, so never in the cache. Lanes fall out of it in large batches.

    Copying a lane's observation out keeps the processor's own prefetcher a lane ahead.
    """
    for offset in range(0, o.SIZE, CACHE_LINE):
        if len(obs):
            prefetch(obs, index * o.SIZE + offset)
        prefetch(masks, index * ACTIONS + offset)
    if len(lanes) > 4096 or not len(obs):
        for offset in range(0, _LANE_BYTES, CACHE_LINE):
            prefetch(lanes, index * _LANE_BYTES + offset)


@kernel
def step_lanes(
    lanes: LaneArray,
    settings_array: SettingsArray,
    listed: TableArray,
    histories: ShortRows,
    odds: DoubleRows,
    scratch: Shorts,
    actions: Ints,
    obs: ByteRows,
    masks: MaskRows,
    rewards: Doubles,
    flags: BoolRows,
    final_obs: ByteRows,
    final_masks: MaskRows,
    start: int,
    stop: int,
) -> tuple[int, int, int, int]:
    """Step lanes `start` to `stop`. Unless that is all of them, call `find_fault` first.

    Return the fault, the length of the longest history, the actions taken, and how many of those
    were masked. A history is a column of `histories`, and needs room for one more move. Only
    SAME_STEP writes the two `final` arrays, and only the rows of lanes that end. `obs` may be
    empty, for a caller who reads the lanes' own.
    """
    settings = settings_array[0]
    fault = first_fault(lanes, settings, actions) if stop - start == len(lanes) else 0
    if fault:
        return fault, 0, 0, 0
    longest = taken = masked = 0
    for signed_index in range(start, stop):
        index = np.uint64(signed_index)
        lane = lanes[index]
        _fetch_ahead(lanes, obs, masks, signed_index + 3)
        reward = 0.0
        terminated = truncated = illegal = False
        if not lane.ended:
            reward, terminated, truncated, illegal = advance(
                lane, actions[index], histories[:, index], settings, scratch
            )
            taken += 1
            masked += illegal
        elif settings.autoreset == NEXT_STEP:
            take_next_deal(lane, settings, listed, odds)
            _restart(lane, settings)
        rewards[index] = reward
        flags[TERMINATED, index] = terminated
        flags[TRUNCATED, index] = truncated
        flags[ILLEGAL, index] = illegal
        flags[WON, index] = is_won(lane.table)
        if settings.autoreset == SAME_STEP and lane.ended:
            write_lane(lane, final_obs[index], final_masks[index])
            lane.last_source, lane.last_deal, lane.last_level = lane.source, lane.deal, lane.level
            take_next_deal(lane, settings, listed, odds)
            _restart(lane, settings)
        if len(obs):
            copy(obs[index], lane.obs)
        write_mask(lane.allowed, masks[index])
        longest = max(longest, as_int(lane.remembered))
    return 0, longest, taken, masked
