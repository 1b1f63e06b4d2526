"""What a review needs: a game cut at each flip and deal, what else could come, and its worth."""

import numpy as np

from easthaven_agents.kernels import exits as x
from easthaven_agents.kernels.draws import count_draws, next_cards
from easthaven_agents.kernels.network import value
from easthaven_agents.kernels.playouts import ANY_MOVE
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import mix, redraw, shuffle, split
from easthaven_env.engine.jit import Array, inline, kernel, routine
from easthaven_env.engine.machine import as_int, copy
from easthaven_env.engine.table import CARDS, COLUMNS, Table

# An opening whose stock is set to this stands for the moment before its face-up cards were laid.
UNDEALT = t.FULL_STOCK + COLUMNS


@inline
def _is_legal(table: Table, action: int, moves: Array) -> bool:
    if action == t.DEAL:
        return t.can_deal(table)
    if action == t.RESIGN:  # The ban on repeats can leave nothing else, at any point.
        return not t.is_won(table)
    legal = False
    for index in range(t.list_card_moves(table, moves)):
        legal |= moves[index] == action
    return legal


@kernel
def retrace(actions: Array, moves: Array, starts: Array, ends: Array, lengths: Array) -> int:
    """Play a game from `starts[0]`, cut into lines that each end at an exit or with the game.

    Write each line's first and last table and its number of moves. Return how many lines there
    are, or `-1 - n` if move `n` is not legal.
    """
    line = lengths[0] = 0
    copy(ends[0], starts[0])
    for number in range(len(actions)):
        action, table = as_int(actions[number]), ends[line]
        if (number and actions[number - 1] == t.RESIGN) or not _is_legal(table, action, moves):
            return -1 - number
        lengths[line] += 1
        if action < t.DEAL:
            card = t.card_of(action)
            t.move_cards(table, card, t.source_column(table, card), t.destination_of(action))
        if action == t.DEAL or x.pending_flip(table) >= 0:
            line += 1
            lengths[line] = 0
            copy(starts[line], table)
            x.take_exit(starts[line])
            copy(ends[line], starts[line])
    return line + 1


@routine
def _list_unseen(table: Table, cards: Array) -> int:
    unseen = 0
    for card in range(CARDS):
        cards[unseen] = card
        unseen += table.support[card] == t.UNSEEN or table.stock == UNDEALT
    return unseen


@kernel
def count_outcomes(exits: Array, room: Array, outcomes: Array) -> None:
    """Write the number of ways in which chance can act on each exit."""
    for row in range(len(exits)):
        outcomes[row] = count_draws(exits[row], _list_unseen(exits[row], room[0]))


@kernel
def draw(
    exits: Array, seeds: Array, counts: Array, room: Array, drawn: Array, drawn_seeds: Array
) -> None:
    """Write `counts[i]` tables that chance could make of each exit, and a new seed for each.

    A count equal to the number of outcomes lists each once. Other counts are sampled in rounds, in
    each of which every unseen card meets every place once. Exits with the same seed and the same
    unseen cards get the same draws. No hidden card is read. `room` has the shape (2, CARDS).
    """
    cards, offsets = room[0], room[1]
    row = 0
    for index in range(len(exits)):
        start, seed = exits[index], seeds[index]
        for card in range(CARDS):
            offsets[card] = card
            seed += t.CARD_KEY[card] * np.uint64(start.support[card] == t.UNSEEN)
        first, places = next_cards(start)
        unseen = _list_unseen(start, cards)
        for sample in range(counts[index]):
            table = drawn[row]
            copy(table, start)
            drawn_seeds[row] = split(seed, 2 * sample)
            if counts[index] == count_draws(start, unseen):
                _list_unseen(start, cards)
                digits = sample
                for place in range(places):
                    digits, pick = divmod(digits, unseen - place)
                    table.deck[first + place] = cards[pick]
                    cards[pick] = cards[unseen - place - 1]
            else:
                if sample % unseen == 0:
                    shuffle(cards, unseen, split(seed, 2 * sample + 1))
                    shuffle(offsets, unseen, mix(split(seed, 2 * sample + 1)))
                for place in range(places):
                    table.deck[first + place] = cards[(as_int(offsets[place]) + sample) % unseen]
            if start.stock == UNDEALT:
                t.lay_out(table)
            else:
                x.take_exit(table)
            row += 1


@kernel
def appraise(
    tables: Array, budgets: Array, weights: Array, scratch: Array, best: Array, chances: Array,
    lines: Array,
) -> None:  # fmt: skip
    """Search each table, and write its best exit and that exit's chance of a win.

    With no exit, that is the table itself and 0. A budget of 0 asks for the network's opinion of
    the table as it stands. A row of `lines`, if there are any, gets the moves that lead to the
    exit, last first, and then -1.
    """
    exits = scratch[0]
    for row in range(len(tables)):
        if budgets[row] == 0:
            chances[row] = x.logistic(value(tables[row], weights[0], exits.layers))
            continue
        node = x.search(exits, tables[row], ANY_MOVE, budgets[row], weights[0], True)
        chances[row] = x.chance_of(exits, node) if node >= 0 else 0.0
        node = max(node, 0)
        copy(best[row], exits.tables[node])
        if len(lines):
            length = 0
            while node:
                lines[row, length], node = exits.action[node], as_int(exits.parent[node])
                length += 1
            lines[row, length] = -1


@kernel
def play_out(
    ends: Array, seeds: Array, budget: int, weights: Array, scratch: Array, won: Array
) -> None:
    """For each seed, redraw the unseen cards of the exit `ends[0]` and play on to the end."""
    exits = scratch[0]
    table = exits.tables[x.MAX_NODES]
    for row in range(len(seeds)):
        copy(table, ends[0])
        redraw(table, seeds[row])
        node = 0
        while node >= 0 and not t.is_won(table):
            x.take_exit(table)
            node = x.search(exits, table, ANY_MOVE, budget, weights[0], True)
            copy(table, exits.tables[max(node, 0)])
        won[row] = t.is_won(table)
