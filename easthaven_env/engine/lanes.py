"""Episodes, many at once: rewards, endings and autoreset. A lane is one game."""

from typing import Any

import numpy as np

from easthaven_env.engine import observe as o
from easthaven_env.engine.chance import GAMMA, lay_out_number, mix
from easthaven_env.engine.jit import inline, kernel, routine
from easthaven_env.engine.machine import as_int, copy, highest_bit, prefetch
from easthaven_env.engine.masks import history_note, is_allowed, update_allowed, write_mask
from easthaven_env.engine.table import (
    ACTIONS,
    COLUMNS,
    DEAL,
    RESIGN,
    TABLE,
    TO_FOUNDATION,
    Array,
    card_of,
    carried_cards,
    deal,
    destination_of,
    flip,
    flips,
    is_won,
    move_cards,
)

LANE = np.dtype(
    [
        ("obs", np.uint8, o.SIZE),
        ("stream", np.uint64),  # The counter that draws deal numbers.
        ("allowed", np.int64, 8),
        ("table", TABLE),
        ("steps", np.int64),
        ("next_listed", np.int32),
        ("remembered", np.int32),  # Moves in the history: those since the last flip or deal.
        ("last_move", np.int16),
        ("ended", np.bool_),
        ("own_stream", np.uint64),  # Unrelated to that of any other lane or seed.
        ("padding", np.uint8, 32),  # To a whole number of cache lines.
    ],
    align=True,
)
Lane = Any
CACHE_LINE, _LANE_BYTES = 64, LANE.itemsize


def new_lanes(size: int) -> Array:
    """Zeroed lanes, each starting on a cache line."""
    room = np.zeros(size * _LANE_BYTES + CACHE_LINE, np.uint8)
    return np.ndarray(size, LANE, room, -room.ctypes.data % CACHE_LINE)


SETTINGS = np.dtype(
    [
        ("max_steps", np.int64),
        ("flip_reward", np.float64),
        ("foundation_reward", np.float64),
        ("step_reward", np.float64),
        ("win_reward", np.float64),
        ("list_stride", np.int64),
        ("autoreset", np.uint8),
        ("rules", np.uint8),
        ("allow_repeats", np.bool_),
        ("reveal", np.bool_),
        ("refuse_illegal", np.bool_),
        ("train", np.bool_),
    ],
    align=True,
)
Settings = Any

NEXT_STEP, SAME_STEP, DISABLED, PAUSE = range(4)  # PAUSE leaves an ended lane as it is.
TERMINATED, TRUNCATED, ILLEGAL, WON = range(4)  # Rows of `flags`.
OUTSIDE_SPACE, MASKED, ENDED = range(1, 4)  # Why `find_fault` refuses an action.
FIRST_TRAINING_DEAL = np.uint64(2**32)


@inline
def show_deal(lane: Lane) -> None:
    """Deal, and bring the observation up to date."""
    table, obs = lane.table, lane.obs
    dealt = min(as_int(table.stock), COLUMNS)
    deal(table)
    for column in range(dealt):
        card = as_int(table.top[column])
        o.show_open(obs, table.support[card], False)
        o.show_card(obs, table, card, column, as_int(obs[o.LENGTHS_AT + column]), True)
        obs[o.LENGTHS_AT + column] += 1
    obs[o.STOCK_AT] = table.stock


@inline
def show_move(lane: Lane, action: int, history: Array, settings: Settings) -> float:
    """Move cards, and bring the observation up to date. Return the move's reward."""
    table, obs = lane.table, lane.obs
    card, destination = card_of(action), destination_of(action)
    source = as_int(obs[o.FEATURES * card + o.PLACE]) - 1  # IN_FOUNDATION gives TO_FOUNDATION.
    carried = carried_cards(table, card, source)
    turns = flips(table, action)
    history[lane.remembered] = history_note(table, card)
    lane.remembered = 0 if turns else lane.remembered + 1
    o.show_open(obs, table.support[card], True)
    if source == TO_FOUNDATION:
        obs[o.FOUNDATIONS_AT + (card & 3)] -= 1
    else:
        obs[o.LENGTHS_AT + source] = obs[o.FEATURES * card + o.HEIGHT]
    move_cards(table, card, source, destination)
    if destination == TO_FOUNDATION:
        o.show_on_foundation(obs, card)
    else:
        o.show_open(obs, table.support[card], False)
        height = as_int(obs[o.LENGTHS_AT + destination])
        while carried:
            card = highest_bit(carried)
            carried ^= 1 << card
            o.show_card(obs, table, card, destination, height, carried == 0)
            height += 1
        obs[o.LENGTHS_AT + destination] = height
    if turns:
        flip(table, source)
        height = obs[o.FACE_DOWN_AT + source] = as_int(table.face_down[source])
        o.show_card(obs, table, as_int(table.top[source]), source, height, True)
    home = as_int(destination == TO_FOUNDATION) - (source == TO_FOUNDATION)
    reward = turns * settings.flip_reward + home * settings.foundation_reward
    return reward + is_won(table) * settings.win_reward


@routine
def begin(lane: Lane, settings: Settings, scratch: Array) -> None:
    """Start an episode from the lane's table."""
    lane.table.rules = settings.rules
    lane.steps = 0
    lane.last_move = -1
    lane.ended = False
    lane.remembered = 0
    o.show_table(lane.obs, lane.table, settings.reveal)
    update_allowed(lane.table, scratch, 0, scratch, lane.allowed)


@routine
def take_next_deal(lane: Lane, settings: Settings, listed: Array) -> None:
    if len(listed):
        copy(lane.table, listed[lane.next_listed])
        lane.next_listed = (lane.next_listed + settings.list_stride) % len(listed)
    elif settings.train:
        number = np.uint64(0)
        while number < FIRST_TRAINING_DEAL:
            lane.own_stream += GAMMA
            number = mix(lane.own_stream)
        lay_out_number(lane.table, number)
    else:
        lane.stream += GAMMA
        lay_out_number(lane.table, mix(lane.stream))


@inline
def write_lane(lane: Lane, obs: Array, mask: Array) -> None:
    copy(obs, lane.obs)
    write_mask(lane.allowed, mask)


@kernel
def write_masks(lanes: Array, masks: Array) -> None:
    for index in range(len(lanes)):
        write_mask(lanes[index].allowed, masks[index])


KEEP, NEXT, NUMBERED, GIVEN = range(4)  # What `reset_lanes` does with each lane.


@kernel
def reset_lanes(
    lanes: Array,
    settings_array: Array,
    listed: Array,
    scratch: Array,
    orders: Array,
    obs: Array,
    masks: Array,
) -> None:
    settings = settings_array[0]
    for index in range(len(lanes)):
        lane = lanes[index]
        if orders[index] == NEXT:
            take_next_deal(lane, settings, listed)
        elif orders[index] == NUMBERED:
            lay_out_number(lane.table, lane.stream)
        if orders[index] != KEEP:
            begin(lane, settings, scratch)
        write_lane(lane, obs[index], masks[index])


@kernel
def find_fault(lanes: Array, settings_array: Array, actions: Array) -> int:
    """Return `4 * lane + cause` for the first action that must be refused, or 0."""
    settings = settings_array[0]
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


@inline
def _fetch_ahead(lanes: Array, obs: Array, masks: Array, index: int) -> None:
    """Outputs are new, so never in the cache. Lanes fall out of it in large batches."""
    for offset in range(0, o.SIZE, CACHE_LINE):
        prefetch(obs, index * o.SIZE + offset)
        prefetch(masks, index * ACTIONS + offset)
    if len(lanes) > 4096:
        for offset in range(0, _LANE_BYTES, CACHE_LINE):
            prefetch(lanes, index * _LANE_BYTES + offset)


@kernel
def step_lanes(
    lanes: Array,
    settings_array: Array,
    listed: Array,
    histories: Array,
    scratch: Array,
    actions: Array,
    obs: Array,
    masks: Array,
    rewards: Array,
    flags: Array,
    final_obs: Array,
    final_masks: Array,
    start: int,
    stop: int,
) -> int:
    """Step lanes `start` to `stop`, and return the length of their longest history.

    A history is a column of `histories`, and needs room for one more move. Only SAME_STEP writes
    the two `final` arrays, and only the rows of lanes that end.
    """
    settings = settings_array[0]
    longest = 0
    for signed_index in range(start, stop):
        index = np.uint64(signed_index)
        lane, history = lanes[index], histories[:, index]
        _fetch_ahead(lanes, obs, masks, signed_index + 3)
        reward = 0.0
        terminated = truncated = illegal = False
        if lane.ended:
            if settings.autoreset == NEXT_STEP:
                take_next_deal(lane, settings, listed)
                begin(lane, settings, scratch)
        else:
            action = actions[index]
            reward = settings.step_reward
            if not is_allowed(lane.allowed, action):
                illegal = True
            elif action == RESIGN:
                terminated = True
            else:
                lane.last_move = action
                if action == DEAL:
                    show_deal(lane)
                    lane.remembered = 0
                else:
                    reward += show_move(lane, action, history, settings)
                if settings.allow_repeats:
                    lane.remembered = 0
            length = as_int(lane.remembered)
            terminated |= not update_allowed(lane.table, history, length, scratch, lane.allowed)
            lane.steps += 1
            truncated = lane.steps >= settings.max_steps
            lane.ended = terminated | truncated
        rewards[index] = reward
        flags[TERMINATED, index] = terminated
        flags[TRUNCATED, index] = truncated
        flags[ILLEGAL, index] = illegal
        flags[WON, index] = is_won(lane.table)
        if settings.autoreset == SAME_STEP and lane.ended:
            write_lane(lane, final_obs[index], final_masks[index])
            take_next_deal(lane, settings, listed)
            begin(lane, settings, scratch)
        write_lane(lane, obs[index], masks[index])
        longest = max(longest, lane.remembered)
    return longest
