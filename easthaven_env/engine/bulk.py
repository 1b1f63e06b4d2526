"""Games outside an environment, in bulk: copied, expanded, stepped and redrawn.

Their histories lie one after another in `notes`, each with ROOM spare entries behind it when it
is laid down, so that a game pays only for the history that it has.
"""

from easthaven_env.engine import chance
from easthaven_env.engine import observe as o
from easthaven_env.engine.episode import UNKNOWN, Lane, LaneArray, SettingsArray, advance, begin
from easthaven_env.engine.jit import (
    Array,
    Bools,
    ByteRows,
    Doubles,
    Ints,
    ShortRows,
    Shorts,
    Words,
    inline,
    kernel,
)
from easthaven_env.engine.lanes import first_fault
from easthaven_env.engine.machine import as_int, copy, count_bits, load_word, lowest_bit
from easthaven_env.engine.masks import has_moves, is_allowed
from easthaven_env.engine.table import DESTINATIONS, RESIGN, action_of, card_of, destination_of

ROOM = 16
IMPOSSIBLE, CONTRADICTORY = range(1, 3)  # Why `read_games` refuses an observation.


@inline
def is_over(lane: Lane) -> bool:
    return lane.ended or not has_moves(lane.allowed)


@inline
def _copy_game(target: Lane, notes: Array, at: int, source: Lane, history: Array) -> int:
    """Copy a lane, with its history to `notes[at:]`. Return where the next history goes."""
    copy(target, source)
    target.notes_at = at
    for index in range(source.remembered):
        notes[at + index] = history[index]
    return at + source.remembered + ROOM


@inline
def _forget_deal(lane: Lane) -> None:
    """Drop all that the true cards could be worked out from."""
    lane.source = lane.last_source = UNKNOWN
    lane.deal = lane.last_deal = lane.stream = lane.own_stream = 0
    lane.home = -1


@kernel
def count_notes(lanes: LaneArray, rows: Ints) -> int:
    """The length of the `notes` that copies of these lanes need."""
    total = 0
    for row in rows:
        total += lanes[row].remembered + ROOM
    return total


@kernel
def take(lanes: LaneArray, notes: Shorts, rows: Ints, copies: LaneArray, new_notes: Shorts) -> None:
    at = 0
    for index in range(len(rows)):
        lane = lanes[rows[index]]
        at = _copy_game(copies[index], new_notes, at, lane, notes[lane.notes_at :])


@kernel
def save(
    lanes: LaneArray, histories: ShortRows, copies: LaneArray, notes: Shorts, supply: int
) -> None:
    """Copy an environment's lanes out."""
    at = 0
    for row in range(len(lanes)):
        at = _copy_game(copies[row], notes, at, lanes[row], histories[:, row])
        copies[row].home, copies[row].supply = row, supply


@kernel
def restore(
    saved: LaneArray,
    notes: Shorts,
    lanes: LaneArray,
    histories: ShortRows,
    reveal: bool,
    supply: int,
) -> None:
    """Copy lanes into an environment. Each keeps its streams only in the row that it came from,
    and its place in a list of deals only if the list is dealt out as it was there.
    """
    for row in range(len(lanes)):
        lane = lanes[row]
        streams = lane.stream, lane.own_stream, lane.next_listed
        copy(lane, saved[row])
        if lane.home != row:
            lane.stream, lane.own_stream, lane.next_listed = streams
        elif lane.supply != supply:
            lane.next_listed = streams[2]
        for index in range(lane.remembered):
            histories[index, row] = notes[lane.notes_at + index]
        if lane.reveal != reveal:
            lane.reveal = reveal
            o.show_table(lane.obs, lane.table, reveal)


@kernel
def start_games(lanes: LaneArray) -> None:
    for row in range(len(lanes)):
        lanes[row].notes_at, lanes[row].home = ROOM * row, -1
        begin(lanes[row])


@kernel
def mark_over(lanes: LaneArray, over: Bools) -> None:
    for row in range(len(lanes)):
        over[row] = is_over(lanes[row])


@kernel
def write_keys(lanes: LaneArray, keys: Words) -> None:
    for row in range(len(lanes)):
        keys[row] = chance.mix(lanes[row].table.key)  # A sum of products has weak low bits.


@kernel
def step_games(
    lanes: LaneArray,
    notes: Shorts,
    settings_array: SettingsArray,
    scratch: Shorts,
    actions: Ints,
    rewards: Doubles,
    over: Bools,
) -> int:
    """Step the games that have not ended, unless there is a fault to return."""
    fault = first_fault(lanes, settings_array[0], actions)
    if fault:
        return fault
    for row in range(len(lanes)):
        lane = lanes[row]
        rewards[row] = 0.0
        if not lane.ended:
            history = notes[lane.notes_at :]
            rewards[row] = advance(lane, actions[row], history, settings_array[0], scratch)[0]
        over[row] = lane.ended
    return 0


@kernel
def count_children(lanes: LaneArray) -> tuple[int, int]:
    """How many children there are, and the length of the `notes` that they need."""
    children = notes = 0
    for row in range(len(lanes)):
        lane = lanes[row]
        if not is_over(lane):
            count = 0
            for destination in range(DESTINATIONS):
                count += count_bits(lane.allowed[destination])
            children += count
            notes += count * (lane.remembered + ROOM)
    return children, notes


@kernel
def expand(
    lanes: LaneArray,
    notes: Shorts,
    settings_array: SettingsArray,
    scratch: Shorts,
    children: LaneArray,
    new_notes: Shorts,
    parents: Ints,
    actions: Ints,
) -> None:
    """Make the children, in order of parent and then of action."""
    count = at = 0
    for row in range(len(lanes)):
        lane = lanes[row]
        cards = 0
        for destination in range(0 if is_over(lane) else DESTINATIONS):
            cards |= lane.allowed[destination]
        while cards:
            card = lowest_bit(cards)
            cards &= cards - 1
            destinations = 0
            for destination in range(DESTINATIONS):
                destinations |= (lane.allowed[destination] >> card & 1) << destination
            while destinations:
                action = action_of(card, lowest_bit(destinations))
                destinations &= destinations - 1
                child, history = children[count], new_notes[at:]
                at = _copy_game(child, new_notes, at, lane, notes[lane.notes_at :])
                advance(child, action, history, settings_array[0], scratch)
                parents[count], actions[count] = row, action
                count += 1


@kernel
def redraw(lanes: LaneArray, seeds: Words) -> None:
    for row in range(len(lanes)):
        lane = lanes[row]
        _forget_deal(lane)
        chance.redraw(lane.table, seeds[row])
        if lane.reveal:
            o.show_table(lane.obs, lane.table, True)


@kernel
def read_games(obs: ByteRows, seeds: Words, lanes: LaneArray, grid: ByteRows) -> int:
    """Start a game from each observation. Return `4 * row + cause` for a bad one, or 0."""
    for row in range(len(lanes)):
        lane, seen = lanes[row], obs[row]
        if not o.read_table(seen, lane.table, grid):
            return 4 * row + IMPOSSIBLE
        shown = o.read_hidden(seen, lane.table)
        if shown <= 0:
            chance.redraw(lane.table, seeds[row])
        lane.reveal, lane.notes_at = shown > 0, ROOM * row
        _forget_deal(lane)
        begin(lane)
        # Most features repeat what others say. Where they disagree, no reading can be trusted.
        differing = 0
        for offset in range(0, o.SIZE, 8):
            word = min(offset, o.SIZE - 8)
            differing |= load_word(seen, word) ^ load_word(lane.obs, word)
        if differing:
            return 4 * row + CONTRADICTORY
    return 0


@kernel
def keep_to_masks(lanes: LaneArray, masks: ByteRows, scratch: Shorts) -> int:
    """Allow only what the masks do. Return the first row that does not fit its game, or -1."""
    for row in range(len(lanes)):
        allowed = lanes[row].allowed
        count = chance.list_allowed(masks[row], scratch)
        for index in range(count):
            action = as_int(scratch[index])
            # Where the ban on repeats has left nothing else, `resign` is allowed with any stock.
            if not is_allowed(allowed, action) and (action != RESIGN or count > 1):
                return row
        if count == 0:
            return row
        for destination in range(DESTINATIONS):
            allowed[destination] = 0
        for index in range(count):
            action = as_int(scratch[index])
            allowed[destination_of(action)] |= 1 << card_of(action)
    return -1
