"""The rules of Easthaven for one game, in fixed shapes and with no branches.

Cards, supports and the deck are numbered as in `engine/table.py`. A *pile* is a column, 0 to 6, or
the foundations, 7, like an action's destination. Each card's fields share a word, because XLA makes
one pass over memory for each array:

    bit   28 .. 23   22 .. 16   15      14      13    12   11    10        9 .. 4   3 .. 0
          BURIED     SUPPORT    COVERS  BLOCKS  FITS  -    HOME  FACE_UP   HEIGHT   PLACE
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from easthaven_env.engine import observe as o
from easthaven_env.engine import table as t
from easthaven_env.engine.table import BASE, CARDS, COLUMNS, DESTINATIONS, ON_FACE_DOWN
from easthaven_env.game.observation import views
from easthaven_env.game.position import Tables
from easthaven_env.game.rules import Rules

CARD = np.arange(CARDS, dtype=np.int32)
RANK, SUIT = CARD // 4, CARD % 4
PILE = np.arange(DESTINATIONS, dtype=np.int32)
IS_COLUMN = PILE < COLUMNS


class Field(NamedTuple):
    """Some bits of a card's word."""

    shift: Any
    bits: Any

    def read(self, words: Any) -> Any:
        return words >> self.shift & (1 << self.bits) - 1

    def word(self, value: Any) -> Any:
        return value * np.int32(1 << self.shift)


PLACE, HEIGHT = Field(0, 4), Field(4, 6)
FACE_UP, HOME, _OPEN, FITS, BLOCKS, COVERS = (Field(shift, 1) for shift in range(10, 16))
FEATURES = Field(*np.array([PLACE, HEIGHT, FACE_UP, HOME, _OPEN, FITS, BLOCKS, COVERS], "i4").T)
SUPPORT = Field(16, 7)
BURIED = Field(23, 6)  # How many cards above it block. With none, it can move.


def _lying_on(support: Any, card: Any) -> Any:
    fits, home = t.BUILDER_SET[support] >> card & 1 == 1, support == t.FOUNDATION
    word = SUPPORT.word(support) + FACE_UP.word(~home) + HOME.word(home) + FITS.word(fits)
    return word + BLOCKS.word((support < CARDS) & ~fits) + COVERS.word(support >= ON_FACE_DOWN)


# By support and card: the part of the card's word that follows from lying there.
LYING_ON = np.fromfunction(_lying_on, (t.SUPPORTS, CARDS), dtype=np.int32)
# The two cards of a rank and colour share a kind, which is the lower one's number.
KIND = np.minimum(CARD, CARD ^ 3)
KIND_WANTED = t.BUILDERS[:, 0].astype(np.int32)  # By support.


class Table(NamedTuple):
    """A position. The player can see all of it but `deck`."""

    cards: Array  # [52] Words. An unseen card's is 0.
    top: Array  # [8] The support that a card moved to each pile would get.
    length: Array  # [8] This and `face_down` are 0 for the foundations.
    face_down: Array  # [8]
    foundations: Array  # [4] The cards of each suit.
    stock: Array
    rules: Array
    deck: Array  # [52] In dealing order: two rows face down, one face up, then the stock.


def pick(values: Any, index: Any) -> Array:
    """`values[index]`. Out of range it gives the nearest end, which callers do not use."""
    return jnp.asarray(values).at[index].get(mode="clip", wrap_negative_indices=False)


def as_bits(piles: Any) -> Array:
    """Eight bools as the bits of one number."""
    return jnp.sum(piles * (1 << PILE), axis=-1, dtype=jnp.int32)


def shuffled_deck(key: Array) -> Array:
    """Fisher-Yates as selects. On a CPU, `jax.random.permutation` takes twenty times as long."""
    bits = CARD.astype(np.uint32) * np.uint32(0x9E3779B9)
    for seed in jax.random.bits(key, (2,), jnp.uint32):  # Two rounds of MurmurHash3's finaliser.
        bits = bits + seed
        bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
        bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    others = ((bits >> 6) * (CARD + 1).astype(np.uint32) >> 26).astype(jnp.uint8)

    def swap(deck: Array, pair: Any) -> tuple[Array, None]:
        last, other = pair
        return jnp.where(deck == last, other, jnp.where(deck == other, last, deck)), None

    deck = jnp.zeros_like(others) + CARD.astype(np.uint8)  # Sharded as the key is.
    return jax.lax.scan(swap, deck, (CARD.astype(np.uint8), others), unroll=4)[0]


def lay_out(deck: Array, rules: Any, level: int) -> Table:
    """The opening of a deck, at a level that is known while tracing."""
    given = int(t.GIVEN[level])
    home = given > CARD
    if given:  # The other cards keep their order: 21 at the front, and the stock at the back.
        places = jnp.cumsum(deck >= given) - 1
        slots = jnp.where(places < CARDS - t.FULL_STOCK, places, places + given)
        deck = deck.at[jnp.where(deck >= given, slots, CARDS)].set(deck, mode="drop")
    face_down = jnp.asarray(t.MAX_FACE_DOWN * IS_COLUMN, jnp.int32)
    table = Table(
        cards=jnp.asarray(home * (LYING_ON[t.FOUNDATION] + PLACE.word(o.IN_FOUNDATION)), jnp.int32),
        top=jnp.where(IS_COLUMN, BASE + 8 * face_down + PILE, t.FOUNDATION),
        length=face_down,
        face_down=face_down,
        foundations=jnp.asarray(home.reshape(-1, 4).sum(axis=0), jnp.int32),
        stock=jnp.int32(t.FULL_STOCK - given),
        rules=jnp.int32(rules),
        deck=deck,
    )
    return _turn_up(table, jnp.asarray(IS_COLUMN), COLUMNS * face_down + PILE)


def _turn_up(table: Table, columns: Array, slots: Array) -> Table:
    """Lay the deck's card `slots[c]` on each column `c` that the mask `columns` chooses."""
    new = pick(table.deck, slots).astype(jnp.int32)
    words = pick(LYING_ON, (table.top, new)) + PLACE.word(PILE + 1) + HEIGHT.word(table.length)
    blocked_places = as_bits(columns & (BLOCKS.read(words) == 1)) << 1
    cards = table.cards + BURIED.word(blocked_places >> PLACE.read(table.cards) & 1)
    return table._replace(
        cards=cards.at[jnp.where(columns, new, CARDS)].set(words, mode="drop"),
        top=jnp.where(columns, new, table.top),
        length=table.length + columns,
    )


def play(table: Table, card: Array, destination: Array, moves: Array, deals: Array) -> Table:
    """Make a legal card move if `moves`, or a deal if `deals`, or else nothing."""
    word, landing = pick(table.cards, card), pick(table.top, destination)
    source, height, under = PLACE.read(word) - 1, HEIGHT.read(word), SUPPORT.read(word)
    from_column, to_column = source < COLUMNS, destination < COLUMNS
    new_height = pick(table.length, destination)

    in_source = moves & from_column & (PLACE.read(table.cards) == source + 1)
    carry = PLACE.word(destination - source) + HEIGHT.word(new_height - height)
    change = jnp.where(HEIGHT.read(table.cards) > height, carry, -BURIED.word(BLOCKS.read(word)))
    moved = pick(LYING_ON, (landing, card)) + PLACE.word(destination + 1) + HEIGHT.word(new_height)
    cards = jnp.where(moves & (card == CARD), moved, table.cards + jnp.where(in_source, change, 0))

    leaves = moves & IS_COLUMN & (source == PILE)
    arrives = moves & IS_COLUMN & (destination == PILE)
    flips = leaves & (under >= ON_FACE_DOWN)
    count = jnp.where(from_column, pick(table.length, source) - height, 1)
    end = jnp.where(from_column, pick(table.top, source), card)
    suit = moves & (card & 3 == SUIT[:4])
    dealt = deals * jnp.minimum(table.stock, COLUMNS)
    slots = jnp.where(deals, CARDS - table.stock, COLUMNS * (height - 1)) + PILE
    table = table._replace(
        cards=cards,
        top=jnp.where(
            flips, under - 8, jnp.where(leaves, under, jnp.where(arrives, end, table.top))
        ),
        length=table.length + count * arrives - count * leaves - flips,
        face_down=table.face_down - flips,
        foundations=table.foundations + (suit & ~to_column) - (suit & ~from_column),
        stock=table.stock - dealt,
    )
    return _turn_up(table, flips | (dealt > PILE), slots)


def is_won(table: Table) -> Array:
    return table.foundations.sum() == CARDS


def _empty_columns(table: Table) -> Array:
    return as_bits(IS_COLUMN & (table.length == 0))


def can_deal(table: Table) -> Array:
    anyway = table.rules & t.DEAL_WITH_EMPTY_COLUMN != 0
    return (table.stock > 0) & (anyway | (_empty_columns(table) == 0))


def legal_moves(table: Table) -> Array:
    """For each card, a byte with one bit for each pile that the rules let it move to."""
    needed = jnp.sum(table.foundations << 4 * SUIT[:4]) >> 4 * SUIT & 15  # The suit's next rank.
    returns = (table.rules & t.FOUNDATION_RETURNS != 0) & ~is_won(table)
    in_run = (FACE_UP.read(table.cards) == 1) & (BURIED.read(table.cards) == 0)
    movable = in_run | (returns & (needed == RANK + 1))
    fills = (table.rules & t.KINGS_ONLY == 0) | (RANK.max() == RANK)
    piles = jnp.where(fills, _empty_columns(table), 0)
    wanted = pick(KIND_WANTED, table.top)
    for column in range(COLUMNS):
        piles |= jnp.where(wanted[column] == KIND, 1 << column, 0)
    # A scatter, as in `observe`, keeps XLA from working all this out again for each byte of output.
    ready = table.top >> 2 == pick(table.foundations, table.top & 3)
    piles = jnp.where(movable, piles, 0).astype(jnp.uint8)
    return piles.at[table.top].add(ready * np.uint8(1 << t.TO_FOUNDATION), mode="drop")


def _hidden_slots(table: Table) -> Array:
    return (CARDS - table.stock <= CARD) | (table.face_down[CARD % COLUMNS] > CARD // COLUMNS)


def redraw(table: Table, key: Array) -> Table:
    """Shuffle the unseen cards. The result does not depend on their true order."""
    # Another key than the one given, which may be the key that dealt this game.
    order, hidden = shuffled_deck(jax.random.fold_in(key, 0x52ED4A77)), _hidden_slots(table)
    unseen_first = order[jnp.argsort(table.cards[order] != 0)]
    drawn = pick(unseen_first, jnp.cumsum(hidden) - 1)
    return table._replace(deck=jnp.where(hidden, drawn, table.deck))


def observe(table: Table, reveal: bool) -> Array:
    """The observation of `Easthaven-v0`."""
    cards = table.cards
    if reveal:
        face_down = PLACE.word(CARD % COLUMNS + 1) + HEIGHT.word(CARD // COLUMNS)
        in_stock = PLACE.word(o.IN_STOCK) + HEIGHT.word(CARDS - 1 - CARD)
        words = jnp.where(CARD < CARDS - t.FULL_STOCK, face_down, in_stock)
        cards = cards.at[jnp.where(_hidden_slots(table), table.deck, CARDS)].set(words, mode="drop")
    rows = FEATURES.read(cards[:, None]).astype(jnp.uint8)
    rows = rows.at[table.top, o.OPEN].set(1, mode="drop")
    counts = table.face_down[:COLUMNS], table.length[:COLUMNS], table.foundations, table.stock
    parts = rows, *counts, table.rules >> CARD[:3] & 1
    return jnp.concatenate([part.astype(jnp.uint8).ravel() for part in parts])


def read(observation: Array, key: Array) -> Table:
    """The table that an observation shows, with a draw of the cards that it does not."""
    parts = views(observation.astype(jnp.int32))
    place, height, face_up, home, is_open, _, blocks, _ = parts.cards.T
    face_down, length = (jnp.pad(counts, (0, 1)) for counts in (parts.face_down, parts.lengths))
    bare = jnp.where(IS_COLUMN, BASE + 8 * face_down + PILE, t.FOUNDATION)
    # By a card and then by another: how far above it the other lies, face up in its column.
    above = (height - height[:, None]) * face_up * (place == place[:, None])
    support = jnp.where((above == -1).any(1), (above == -1).argmax(1), pick(bare, place - 1))
    words = pick(LYING_ON, (support, CARD)) + PLACE.word(place) + HEIGHT.word(height)
    words += BURIED.word(jnp.sum((above > 0) * blocks, axis=1))
    table = Table(
        cards=(words * (face_up + home)).astype(jnp.int32),
        top=bare.at[jnp.where(is_open, place - 1, DESTINATIONS)].set(CARD, mode="drop"),
        length=length,
        face_down=face_down,
        foundations=parts.foundations,
        stock=parts.stock,
        rules=jnp.sum(parts.rules << CARD[: t.SWITCHES], dtype=jnp.int32),
        deck=jnp.zeros(CARDS, jnp.uint8),
    )
    revealed = (place > 0) & (face_up + home == 0)
    slots = jnp.where(place == o.IN_STOCK, CARDS - 1 - height, COLUMNS * height + place - 1)
    deck = redraw(table, key).deck.at[jnp.where(revealed, slots, CARDS)]
    return table._replace(deck=deck.set(CARD.astype(np.uint8), mode="drop"))


def _layers(records: Tables) -> Iterator[tuple[Any, Any, Any]]:
    """The games, columns and face-up cards at each depth, from the open ends down."""
    games, columns = np.nonzero(records["top"] < CARDS)
    cards = records["top"][games, columns]
    while len(games):
        yield games, columns, cards
        cards = records["support"][games, cards]
        games, columns, cards = (part[cards < CARDS] for part in (games, columns, cards))


def from_records(records: Tables, rules: Rules) -> Table:
    """A batch of tables that hold the same positions as the engine's records."""

    def piles(columns: Any, foundations: int) -> Any:
        return np.pad(columns.astype(np.int32), ((0, 0), (0, 1)), constant_values=foundations)

    support, face_down = records["support"], piles(records["face_down"], 0)
    home = support == t.FOUNDATION
    words = np.where(support == t.UNSEEN, 0, LYING_ON[support, CARD])
    words[home] += PLACE.word(o.IN_FOUNDATION)
    length, buried = face_down.copy(), np.zeros_like(face_down)
    for games, columns, _ in _layers(records):
        length[games, columns] += 1
    for depth, (games, columns, cards) in enumerate(_layers(records)):
        height = length[games, columns] - 1 - depth
        place = PLACE.word(columns + 1) + HEIGHT.word(height)
        words[games, cards] += place + BURIED.word(buried[games, columns])
        buried[games, columns] += BLOCKS.read(words[games, cards])
    fields = {
        "cards": words,
        "top": piles(records["top"], t.FOUNDATION),
        "length": length,
        "face_down": face_down,
        "foundations": home.reshape(len(records), -1, 4).sum(axis=1, dtype=np.int32),
        "stock": records["stock"].astype(np.int32),
        "rules": np.full(len(records), rules.bits, np.int32),
        "deck": records["deck"],
    }
    return Table(**fields)
