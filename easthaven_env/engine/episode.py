"""One episode in its record, the lane: its start, and a step with its reward and ending."""

from typing import Annotated, Any

import numpy as np

from easthaven_env.engine import observe as o
from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import CACHE_LINE, as_int, choose, highest_bit
from easthaven_env.engine.masks import (
    allow_card_moves,
    allow_others,
    forbid_repeats,
    has_moves,
    history_note,
    is_allowed,
)
from easthaven_env.engine.table import (
    CARDS,
    COLUMNS,
    DEAL,
    RESIGN,
    TABLE,
    TO_FOUNDATION,
    card_of,
    carried_cards,
    destination_of,
    flip,
    flips,
    is_won,
    landing,
    lay,
    move_cards,
)

LANE = np.dtype(
    [
        ("obs", np.uint8, o.SIZE),
        ("stream", np.uint64),  # The counter that draws deals, seeded by Gymnasium's convention.
        ("allowed", np.int64, 8),
        ("table", TABLE),
        ("steps", np.int64),
        ("next_listed", np.int32),
        ("remembered", np.int32),  # Moves in the history: those since the last flip or stock deal.
        ("last_move", np.int16),
        ("ended", np.bool_),
        ("reveal", np.bool_),
        ("source", np.uint8),  # What `deal` means.
        ("last_source", np.uint8),
        ("level", np.uint8),  # Of a NUMBERED deal.
        ("last_level", np.uint8),
        ("own_stream", np.uint64),  # A counter unrelated to that of any other lane or seed.
        ("deal", np.uint64),
        ("last_deal", np.uint64),  # Of the episode that SAME_STEP has just replaced.
        ("notes_at", np.int64),  # Outside an environment: where the history starts in `notes`.
        ("home", np.int32),  # Outside an environment: the row whose streams these are, or -1.
        ("supply", np.uint32),  # And there, a hash of the list that `next_listed` counts in.
    ],
    align=True,
)
Lane = Any
LaneArray = Annotated[Any, LANE, 1]
assert LANE.itemsize % CACHE_LINE == 0

# A lane's `deal` is nothing, a deal number, or a place in its holder's array of names.
UNKNOWN, NUMBERED, NAMED = range(3)

SETTINGS = np.dtype(
    [
        ("max_steps", np.int64),
        ("flip_reward", np.float64),
        ("foundation_reward", np.float64),
        ("step_reward", np.float64),
        ("win_reward", np.float64),
        ("rules", np.uint8),
        ("allow_repeats", np.bool_),
        ("reveal", np.bool_),
        ("refuse_illegal", np.bool_),
        ("autoreset", np.uint8),
        ("supply", np.uint8),
        ("list_stride", np.int64),
        ("first_name", np.int64),  # Where the listed deals start among the names.
        ("levels", np.int64),  # Of unlisted deals: three bits for each in an even mix,
        ("mixed", np.int64),  # and how many those are.
    ],
    align=True,
)
Settings = Any
SettingsArray = Annotated[Any, SETTINGS, 1]


@inline
def play_deal(lane: Lane) -> None:
    """Deal, and bring the observation up to date."""
    table, obs = lane.table, lane.obs
    stock = as_int(table.stock)
    dealt = min(stock, COLUMNS)
    for column in range(dealt):
        card, top = as_int(table.deck[np.uint64(CARDS - stock + column)]), table.top[column]
        height = as_int(obs[o.LENGTHS_AT + column])
        lay(table, card, column)
        o.show_open(obs, top, card, False)
        o.show_card(obs, top, card, column, height, True)
        obs[o.LENGTHS_AT + column] = height + 1
    obs[o.STOCK_AT] = table.stock = stock - dealt


@inline
def play_move(lane: Lane, action: int, history: Array, settings: Settings) -> float:
    """Move cards, and bring the observation up to date. Return the move's reward."""
    table, obs = lane.table, lane.obs
    card, destination = card_of(action), destination_of(action)
    source = o.place_of(obs, card)
    # Read first: after any write, the compiler must read again.
    carried, turns = carried_cards(table, card, source), flips(table, action)
    uncovered, support = table.support[card], landing(table, destination)
    note, remembered = history_note(table, card), as_int(lane.remembered)
    move_cards(table, card, source, destination)
    history[np.uint64(remembered)] = note
    lane.remembered = choose(turns, 0, remembered + 1)
    if source == TO_FOUNDATION:
        obs[o.FOUNDATIONS_AT + (card & 3)] -= 1
    else:
        obs[o.LENGTHS_AT + source] = obs[o.FEATURES * card + o.HEIGHT]
        o.show_open(obs, uncovered, card, True)
    if destination == TO_FOUNDATION:
        o.show_on_foundation(obs, card)
    else:
        o.show_open(obs, support, card, False)
        height = as_int(obs[o.LENGTHS_AT + destination])
        while carried:
            card = highest_bit(carried) & 63
            carried ^= 1 << card
            o.show_card(obs, support, card, destination, height, carried == 0)
            support, height = card, height + 1
        obs[o.LENGTHS_AT + destination] = height
    if turns:
        flip(table, source)
        height = obs[o.FACE_DOWN_AT + source] = as_int(table.face_down[source])
        card = as_int(table.top[source])
        o.show_card(obs, table.support[card], card, source, height, True)
    home = as_int(destination == TO_FOUNDATION) - (source == TO_FOUNDATION)
    reward = turns * settings.flip_reward + home * settings.foundation_reward
    return reward + is_won(table) * settings.win_reward


@routine
def begin(lane: Lane) -> None:
    """Start an episode from the lane's table."""
    lane.steps = 0
    lane.last_move = -1
    lane.ended = False
    lane.remembered = 0
    o.show_table(lane.obs, lane.table, lane.reveal)
    allow_card_moves(lane.table, lane.allowed)
    allow_others(lane.table, lane.allowed)


@inline
def advance(
    lane: Lane, action: int, history: Array, settings: Settings, scratch: Array
) -> tuple[float, bool, bool, bool]:
    """Take an action in a live episode, whose history needs room for one more move.

    Return the reward, and whether the step terminated, was truncated and was masked.
    """
    reward = settings.step_reward
    illegal = not is_allowed(lane.allowed, action)
    if illegal:
        terminated = not has_moves(lane.allowed)
    elif action == RESIGN:
        terminated = True
    else:
        lane.last_move = action
        if action == DEAL:
            play_deal(lane)
            lane.remembered = 0
        else:
            reward += play_move(lane, action, history, settings)
        if settings.allow_repeats:
            lane.remembered = 0
        allow_card_moves(lane.table, lane.allowed)
        forbid_repeats(lane.table, lane.obs, history, lane.remembered, scratch, lane.allowed)
        terminated = not allow_others(lane.table, lane.allowed)
    lane.steps += 1
    truncated = lane.steps >= settings.max_steps
    lane.ended = terminated | truncated
    return reward, terminated, truncated, illegal
