"""The card network forwards and backwards, on many positions.

Positions go through in blocks, one matrix at a time, so that the matrix stays in the nearest
cache. Only face-up cards and allowed moves get a row. A *link* names the row of one layer that
feeds a row of the next, with -1 for none. `_encode` gives the values and `_score` the logits; each
has a `_back` twin that takes the same steps in reverse, into the gradients `d` and `g`.
"""

import weakref
from collections import deque
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.core import features as f
from easthaven_agents.core import network as n
from easthaven_agents.core import vectors as v
from easthaven_agents.core.exploration import draw_actions
from easthaven_agents.core.network import CARD, COLUMN, LAST, MOVE, WHOLE, Weights, WeightsArray
from easthaven_env import OBSERVATION_SIZE, EasthavenError
from easthaven_env._util.workers import in_halves
from easthaven_env.engine import jit
from easthaven_env.engine.chance import list_allowed
from easthaven_env.engine.jit import Array, ByteRows, Ints, inline, kernel, routine
from easthaven_env.engine.machine import aligned, as_int, count_bits, load_word, whole_lines
from easthaven_env.engine.table import ACTIONS, CARDS, COLUMNS, TableArray, card_of
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

BLOCK_GAMES, BLOCK_MOVES = 16, 512
_CARDS, _COLUMNS = BLOCK_GAMES * CARDS, BLOCK_GAMES * COLUMNS

# What a move's card or its destination adds to it is worked out once, for all moves that share it.
# A lift's links are two cards and a column, and a drop's are a card and a column.
MOVED, UNCOVERED, LANDING, SOURCE, DESTINATION = range(5)
# A move's links: its lift, its drop, its game, and its place among that game's logits.
LIFT, DROP, GAME, PLACE = range(5, 9)
_DROPS = BLOCK_GAMES * (COLUMNS + 1)

# Each layer's outputs or, on the way back, their gradients.
UNITS = np.dtype(
    [
        ("cards", np.float32, (_CARDS, CARD)),
        ("card_sums", np.float32, (_COLUMNS, CARD)),
        ("columns", np.float32, (_COLUMNS, COLUMN)),
        ("column_sums", np.float32, (BLOCK_GAMES, COLUMN)),
        ("wholes", np.float32, (BLOCK_GAMES, WHOLE)),
        ("value_lasts", np.float32, (BLOCK_GAMES, LAST)),
        ("contexts", np.float32, (BLOCK_GAMES, MOVE)),  # What the table adds to each of its moves.
        ("lifts", np.float32, (BLOCK_MOVES, MOVE)),
        ("drops", np.float32, (_DROPS, MOVE)),
        ("moves", np.float32, (BLOCK_MOVES, MOVE)),
        ("score_lasts", np.float32, (BLOCK_MOVES, LAST)),
    ]
)
BLOCK = whole_lines(
    [
        ("units", UNITS),
        ("card_facts", np.int64, (2, _CARDS)),  # The second row is the outlook.
        ("column_facts", np.int64, _COLUMNS),
        ("table_facts", np.int64, (2, BLOCK_GAMES)),
        ("move_facts", np.int64, BLOCK_MOVES),
        ("card_columns", np.int16, _CARDS),
        ("links", np.int16, (9, BLOCK_MOVES)),
        ("parts", np.int64, 5),
        ("drop_of", np.int16, COLUMNS + 1),
        *((count, np.int64) for count in ("games", "cards", "lifts", "drops", "moves")),
        ("facts", f.FACTS),
        ("allowed", np.uint16, ACTIONS),
    ]
)
Block = Any
_ITSELF = np.arange(BLOCK_MOVES, dtype=np.int16)  # The links between layers with the same rows.

BlockArray = Annotated[Any, BLOCK, 1]
UnitsArray = Annotated[Any, UNITS, 1]
TransposedArray = Annotated[Any, n.TRANSPOSED, 1]
MASKED = -1e8
_NOTHING_REVEALED = np.zeros((0, OBSERVATION_SIZE), np.uint8)
_NO_MASKS = np.zeros((0, ACTIONS), np.uint8)
# Of a batch's largest gradient. Most moves are so unlikely that the way back can skip them.
_NEGLIGIBLE = 1e-5
_spare_blocks: deque[NDArray[np.void]] = deque(maxlen=2)


@routine
def _embed(out: Array, count: int, facts: Array, matrix: Array) -> None:
    for row in range(count):
        v.add_rows(out[row], facts[row], matrix)


@routine
def _embed_back(d_out: Array, count: int, facts: Array, d_matrix: Array) -> None:
    for row in range(count):
        v.add_to_rows(d_matrix, facts[row], d_out[row])


@routine
def _link(out: Array, count: int, inputs: Array, links: Array, matrix: Array) -> None:
    for row in range(count):
        if links[row] >= 0:
            v.add_product(out[row], inputs[links[row]], matrix)


@routine
def _link_back(
    d_out: Array, count: int, inputs: Array, d_inputs: Array, links: Array, back: Array, g: Array
) -> None:
    """`back` is the matrix transposed, and `g` its gradient."""
    for row in range(count):
        if links[row] >= 0 and not v.is_zero(d_out, row):
            v.add_outer(g, inputs[links[row]], d_out[row])
    for row in range(count):
        if links[row] >= 0:
            v.add_product(d_inputs[links[row]], d_out[row], back)


@inline
def _zero(rows: Array, count: int) -> None:
    for row in range(count):
        v.zero_row(rows, row)


@inline
def _gate(rows: Array, count: int, outputs: Array) -> None:
    """Take gradients back through the rectifier that gave these outputs."""
    for row in range(count):
        v.gate_row(rows, row, outputs[row])


@routine
def _head(lasts: Array, count: int, inputs: Array, bias: Array, matrix: Array) -> None:
    for row in range(count):
        v.zero_row(lasts, row)
        v.add_row(lasts, row, bias[0])
        v.add_product(lasts[row], inputs[row], matrix)
        v.rectify(lasts, row)


@inline
def _output_back(
    slope: Any, row: int, lasts: Array, d_lasts: Array, out: Array, d_out: Array, d_bias: Array
) -> None:
    for unit in range(LAST):
        d_out[unit, 0] += slope * lasts[row, unit]
    for unit in range(LAST):
        d_lasts[row, unit] = slope * out[unit, 0]
    v.gate_row(d_lasts, row, lasts[row])
    v.add_row(d_bias, 0, d_lasts[row])


@inline
def _set_link(block: Block, part: int, row: int) -> None:
    """Link a lift or a drop to one of the parts of the move just described."""
    first, most = (block.cards, CARDS) if part < SOURCE else (COLUMNS * block.games, COLUMNS)
    block.links[part, row] = first + block.parts[part] if block.parts[part] < most else -1


@routine
def _list_moves(block: Block, table: Any, mask: Array, actions: Array) -> None:
    count, links, lifted = list_allowed(mask, block.allowed), block.links, -1
    for place in range(count):
        actions[place] = block.allowed[place]
    for destination in range(COLUMNS + 1):
        block.drop_of[destination] = -1
    for place in range(count if count > 1 else 0):  # An only move needs no score.
        row, action = block.moves, actions[place]
        block.move_facts[row] = f.describe_move(table, block.facts, action, block.parts)
        if card_of(action) != lifted:  # Actions come in order of their cards.
            for part in MOVED, UNCOVERED, SOURCE:
                _set_link(block, part, block.lifts)
            lifted = card_of(action)
            block.lifts += 1
        destination = block.parts[DESTINATION]
        if block.drop_of[destination] < 0:
            for part in LANDING, DESTINATION:
                _set_link(block, part, block.drops)
            block.drop_of[destination] = block.drops
            block.drops += 1
        links[LIFT, row], links[DROP, row] = block.lifts - 1, block.drop_of[destination]
        links[GAME, row], links[PLACE, row] = block.games, place
        block.moves += 1


@inline
def _list_facts(block: Block) -> None:
    facts, game = block.facts, block.games
    for slot in range(facts.count):
        row = block.cards + slot
        block.card_facts[0, row] = facts.card[slot]
        block.card_facts[1, row] = facts.card_outlook[slot]
        block.card_columns[row] = COLUMNS * game + facts.column_of[slot]
    block.cards += facts.count
    for column in range(COLUMNS):
        block.column_facts[COLUMNS * game + column] = facts.column[column]
    block.table_facts[0, game], block.table_facts[1, game] = facts.table, facts.table_outlook
    block.games += 1


@routine
def _encode(b: Block, games: int, w: Weights) -> None:
    u, columns = b.units, COLUMNS * games
    _zero(u.cards, b.cards)
    _embed(u.cards, b.cards, b.card_facts[0], w.card_facts)
    _embed(u.cards, b.cards, b.card_facts[1], w.card_outlook)
    _zero(u.card_sums, columns)
    for row in range(b.cards):
        v.rectify(u.cards, row)
        v.add_row(u.card_sums, b.card_columns[row], u.cards[row])
    _zero(u.columns, columns)
    _embed(u.columns, columns, b.column_facts, w.column_facts)
    _link(u.columns, columns, u.card_sums, _ITSELF, w.column_cards)
    _zero(u.column_sums, games)
    for row in range(columns):
        v.rectify(u.columns, row)
        v.add_row(u.column_sums, row // COLUMNS, u.columns[row])
    _zero(u.wholes, games)
    _embed(u.wholes, games, b.table_facts[0], w.whole_facts)
    _embed(u.wholes, games, b.table_facts[1], w.whole_outlook)
    _link(u.wholes, games, u.column_sums, _ITSELF, w.whole_columns)
    for row in range(games):
        v.rectify(u.wholes, row)
    _head(u.value_lasts, games, u.wholes, w.value_bias, w.value_whole)


@routine
def _encode_back(b: Block, games: int, d: Any, back: Any, g: Weights) -> None:
    u, columns = b.units, COLUMNS * games
    _link_back(d.value_lasts, games, u.wholes, d.wholes, _ITSELF, back.value_whole, g.value_whole)
    _gate(d.wholes, games, u.wholes)
    _embed_back(d.wholes, games, b.table_facts[0], g.whole_facts)
    _embed_back(d.wholes, games, b.table_facts[1], g.whole_outlook)
    _zero(d.column_sums, games)
    _link_back(
        d.wholes, games, u.column_sums, d.column_sums, _ITSELF, back.whole_columns, g.whole_columns
    )
    for row in range(columns):
        v.add_row(d.columns, row, d.column_sums[row // COLUMNS])
    _gate(d.columns, columns, u.columns)
    _embed_back(d.columns, columns, b.column_facts, g.column_facts)
    _zero(d.card_sums, columns)
    _link_back(
        d.columns, columns, u.card_sums, d.card_sums, _ITSELF, back.column_cards, g.column_cards
    )
    for row in range(b.cards):
        v.add_row(d.cards, row, d.card_sums[b.card_columns[row]])
    _gate(d.cards, b.cards, u.cards)
    _embed_back(d.cards, b.cards, b.card_facts[0], g.card_facts)
    _embed_back(d.cards, b.cards, b.card_facts[1], g.card_outlook)


@routine
def _score(b: Block, games: int, w: Weights) -> None:
    u, links = b.units, b.links
    _zero(u.contexts, games)
    _link(u.contexts, games, u.wholes, _ITSELF, w.move_whole)
    _zero(u.lifts, b.lifts)
    _link(u.lifts, b.lifts, u.cards, links[MOVED], w.move_card)
    _link(u.lifts, b.lifts, u.cards, links[UNCOVERED], w.move_uncovered)
    _link(u.lifts, b.lifts, u.columns, links[SOURCE], w.move_source)
    _zero(u.drops, b.drops)
    _link(u.drops, b.drops, u.cards, links[LANDING], w.move_landing)
    _link(u.drops, b.drops, u.columns, links[DESTINATION], w.move_destination)
    for row in range(b.moves):
        v.zero_row(u.moves, row)
        v.add_row(u.moves, row, u.contexts[links[GAME, row]])
        v.add_row(u.moves, row, u.lifts[links[LIFT, row]])
        v.add_row(u.moves, row, u.drops[links[DROP, row]])
        v.add_rows(u.moves[row], b.move_facts[row], w.move_facts)
        v.rectify(u.moves, row)
    _head(u.score_lasts, b.moves, u.moves, w.score_bias, w.score_move)


@routine
def _score_back(b: Block, games: int, d: Any, back: Any, g: Weights) -> None:
    u, links = b.units, b.links
    _zero(d.moves, b.moves)
    _link_back(d.score_lasts, b.moves, u.moves, d.moves, _ITSELF, back.score_move, g.score_move)
    _gate(d.moves, b.moves, u.moves)
    _embed_back(d.moves, b.moves, b.move_facts, g.move_facts)
    _zero(d.contexts, games)
    _zero(d.lifts, b.lifts)
    _zero(d.drops, b.drops)
    for row in range(b.moves):
        v.add_row(d.contexts, links[GAME, row], d.moves[row])
        v.add_row(d.lifts, links[LIFT, row], d.moves[row])
        v.add_row(d.drops, links[DROP, row], d.moves[row])
    m, count = d.lifts, b.lifts
    _link_back(m, count, u.cards, d.cards, links[MOVED], back.move_card, g.move_card)
    _link_back(m, count, u.cards, d.cards, links[UNCOVERED], back.move_uncovered, g.move_uncovered)
    _link_back(m, count, u.columns, d.columns, links[SOURCE], back.move_source, g.move_source)
    m, count, to = d.drops, b.drops, links[DESTINATION]
    _link_back(m, count, u.cards, d.cards, links[LANDING], back.move_landing, g.move_landing)
    _link_back(m, count, u.columns, d.columns, to, back.move_destination, g.move_destination)
    _link_back(d.contexts, games, u.wholes, d.wholes, _ITSELF, back.move_whole, g.move_whole)


@kernel
def count_allowed(masks: ByteRows, counts: Ints) -> None:
    """Each mask's bytes must be 0 or 1."""
    for row in range(len(masks)):
        count = as_int(masks[row, ACTIONS - 2]) + as_int(masks[row, ACTIONS - 1])
        for card in range(CARDS):
            count += count_bits(load_word(masks[row], 8 * card))
        counts[row] = count


@kernel
def forward(
    tables: TableArray,
    revealed: ByteRows,
    masks: ByteRows,
    counts: Ints,
    weights: WeightsArray,
    blocks: BlockArray,
    values: jit.Singles,
    actions: jit.IntRows,
    logits: jit.SingleRows,
) -> None:
    """Write each table's value, its allowed actions and their logits.

    `revealed` observations and `masks` may be empty. Blocks are reused if there are too few.
    """
    w, first, filled = weights[0], 0, 0
    while first < len(tables):
        block = blocks[filled % len(blocks)]
        block.games = block.cards = block.lifts = block.drops = block.moves = 0
        for row in range(first, min(first + BLOCK_GAMES, len(tables))):
            if block.moves + counts[row] > BLOCK_MOVES:
                break
            f.describe(tables[row], block.facts, True)
            if len(revealed):
                f.describe_revealed(tables[row], revealed[row], block.facts)
            if len(masks):
                _list_moves(block, tables[row], masks[row], actions[row])
                logits[row, 0] = 0
            _list_facts(block)
        games = block.games
        _encode(block, games, w)
        for game in range(games):
            values[first + game] = v.dot(block.units.value_lasts[game], w.value_out)
        if block.moves:
            _score(block, games, w)
        for move in range(block.moves):
            score = v.dot(block.units.score_lasts[move], w.score_out)
            logits[first + block.links[GAME, move], block.links[PLACE, move]] = score
        first, filled = first + games, filled + 1


@kernel
def backward(
    weights: WeightsArray,
    transposed: TransposedArray,
    blocks: BlockArray,
    d_values: jit.Singles,
    d_logits: jit.SingleRows,
    scratch: UnitsArray,
    gradients: WeightsArray,
) -> None:
    """Add to `gradients`, given the blocks that `forward` filled and its outputs' gradients."""
    w, back, d, g = weights[0], transposed[0], scratch[0], gradients[0]
    first = filled = 0
    while first < len(d_values):
        block = blocks[filled]
        u, games = block.units, block.games
        _zero(d.cards, block.cards)
        _zero(d.columns, COLUMNS * games)
        _zero(d.wholes, games)
        for move in range(block.moves):
            slope = d_logits[first + block.links[GAME, move], block.links[PLACE, move]]
            _output_back(
                slope, move, u.score_lasts, d.score_lasts, w.score_out, g.score_out, g.score_bias
            )
        if block.moves:
            _score_back(block, games, d, back, g)
        for game in range(games):
            _output_back(
                d_values[first + game], game, u.value_lasts, d.value_lasts, w.value_out,
                g.value_out, g.value_bias,
            )  # fmt: skip
        _encode_back(block, games, d, back, g)
        first, filled = first + games, filled + 1


def _borrow_blocks(owner: object, count: int) -> NDArray[np.void]:
    """Room for the layers while `owner` lives. Fresh pages can take a fifth of training's time."""
    try:
        blocks = _spare_blocks.pop()
    except IndexError:
        blocks = np.empty(0, BLOCK)
    if not count <= len(blocks) <= 8 * count:
        blocks = aligned(count, BLOCK, np.empty)
    weakref.finalize(owner, _spare_blocks.append, blocks)
    return blocks[:count]


def _without_negligible(slopes: Any) -> NDArray[np.float32]:
    sizes = abs(slopes)
    least = _NEGLIGIBLE * sizes.max(initial=0)
    return np.where(sizes < least, 0, slopes).astype(np.float32, order="C")


class CardPass:
    """`values`, and with masks each game's allowed `actions` and their `logits`.

    Those two are padded with -1 and `MASKED`: a game allows few of the 418 actions, so only
    those are scored. `keep` holds on to every layer, for `gradients`.
    """

    def __init__(
        self,
        weights: NDArray[np.void],
        tables: Tables,
        masks: Observation | None = None,
        revealed: Observation | None = None,
        keep: bool = False,
        threads: int = 1,
    ) -> None:
        count, counts = len(tables), np.zeros(len(tables), np.int64)
        allowed = _NO_MASKS if masks is None else (masks != 0).view(np.uint8)
        if masks is not None:
            if len(allowed) == count:
                count_allowed(allowed, counts)
            if len(allowed) != count or not counts.all():
                raise EasthavenError("each observation needs a mask that allows some action")
        most = int(counts.max(initial=1))
        shown = _NOTHING_REVEALED if revealed is None else revealed
        self.values = np.empty(count, np.float32)
        self.actions = np.full((count, most), -1, np.int64)
        self.logits = np.full((count, most), MASKED, np.float32)
        self._weights, self._counts, self._threads = weights, counts, threads
        # A block ends when it has all its games, or has no room for the next game's moves.
        moves = max(counts[: count // 2].sum(), counts[count // 2 :].sum())
        blocks = 2 * int(count // 2 // BLOCK_GAMES + moves // (BLOCK_MOVES - most + 1) + 1)
        room = _borrow_blocks(self, blocks) if keep else aligned(2, BLOCK, np.empty)
        self._blocks = room.reshape(2, -1)

        def work(half: int, rows: slice) -> None:
            forward(
                tables[rows], shown[rows], allowed[rows], counts[rows], weights, self._blocks[half],
                self.values[rows], self.actions[rows], self.logits[rows],
            )  # fmt: skip

        in_halves(work, count, threads)

    def sample(self, rng: np.random.Generator, likely: Observation) -> tuple[Any, Any]:
        """Draw an action for each game, and mark it and its likely rivals in the masks `likely`.

        Return the actions, and their chances among those marked.
        """
        picks, chances = np.empty_like(self._counts), rng.random(len(self._counts))
        odds = np.empty(ACTIONS)
        draw_actions(self.logits, self.actions, self._counts, odds, picks, chances, likely)
        return picks, chances

    def gradients(self, d_values: Any, d_logits: Any) -> dict[str, NDArray[np.float32]]:
        """Each matrix's gradient, given those of `values` and `logits`."""
        d_values, d_logits = _without_negligible(d_values), _without_negligible(d_logits)
        transposed = aligned(1, n.TRANSPOSED, np.empty)
        for name in n.TRANSPOSED.names or ():
            transposed[name] = self._weights[name][0].T
        sums = aligned(1, n.WEIGHTS), aligned(1, n.WEIGHTS)

        def work(half: int, rows: slice) -> None:
            backward(
                self._weights, transposed, self._blocks[half], d_values[rows],
                d_logits[rows], aligned(1, UNITS, np.empty), sums[half],
            )  # fmt: skip

        in_halves(work, len(d_values), self._threads)
        return {name: sums[0][name][0] + sums[1][name][0] for name in n.SHAPES}
