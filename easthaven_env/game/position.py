"""A position as plain data, checked on creation, and its conversion to and from the engine."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import brief, seed_number, switch, whole_number
from easthaven_env.engine import single
from easthaven_env.engine.table import CARDS, CLUBS, COLUMNS, MAX_FACE_DOWN, TABLE
from easthaven_env.errors import EasthavenError
from easthaven_env.game.notation import CARD_NAMES, CARD_NUMBERS, text_to_card

__all__ = ["Position"]

STOCK_SIZES = (31, 24, 17, 10, 3, 0)
Tables = NDArray[np.void]
Cards = tuple[str | None, ...]


def _items(name: str, values: Any, count: int | None = None) -> list[Any]:
    if not isinstance(values, list | tuple | np.ndarray) or not np.iterable(values):
        raise EasthavenError(f"{name} must be a list, not {brief(values)}")
    if count is not None and len(values) != count:
        raise EasthavenError(f"{name} must have {count} entries, not {len(values)}")
    return list(values)


def _cards(name: str, cards: Any) -> Cards:
    return tuple(None if c is None else CARD_NAMES[text_to_card(c)] for c in _items(name, cards))


@dataclass(frozen=True)
class Position:
    """Where the cards lie. Cards are text such as `9H`; an unseen one may be `None`, for unknown.

    Attributes:
        columns: Seven lists of cards, each with its face-down cards first and its open end last.
        face_down: How many cards of each column lie face down, from 0 to 2.
        foundations: How many cards are on the foundations of clubs, diamonds, hearts and spades.
        stock: Its 31, 24, 17, 10, 3 or 0 cards, in dealing order.

    Raises:
        EasthavenError: The cards do not make one deck, or lie as no game could leave them.
    """

    columns: tuple[Cards, ...]
    face_down: tuple[int, ...]
    foundations: tuple[int, ...]
    stock: Cards

    def __post_init__(self) -> None:
        tidy: dict[str, Iterable[Any]] = {
            "columns": [_cards("a column", c) for c in _items("columns", self.columns, COLUMNS)],
            "face_down": [
                whole_number(f"the number of face-down cards in column {i}", n, 0, MAX_FACE_DOWN)
                for i, n in enumerate(_items("face_down", self.face_down, COLUMNS), 1)
            ],
            "foundations": [
                whole_number("a foundation's height", n, 0, 13)
                for n in _items("foundations", self.foundations, 4)
            ],
            "stock": _cards("the stock", self.stock),
        }
        for name, values in tidy.items():
            object.__setattr__(self, name, tuple(values))
        self._check()

    def _check(self) -> None:
        for number, (cards, down) in enumerate(zip(self.columns, self.face_down, strict=True), 1):
            if down and len(cards) <= down:
                raise EasthavenError(f"column {number} must end in a face-up card")
            if None in cards[down:]:
                raise EasthavenError(f"column {number} has an unknown card among its face-up ones")
        counts = Counter(self._cards())
        unknown = counts.pop(None, 0)
        if twice := [str(card) for card, count in counts.items() if count > 1]:
            raise EasthavenError(f"duplicate card: {' '.join(twice)}")
        absent = [card for card in CARD_NAMES if card not in counts]
        if absent and not unknown:
            raise EasthavenError(f"missing card: {' '.join(absent)}")
        if len(self.stock) not in STOCK_SIZES:
            raise EasthavenError(
                f"a stock of {len(self.stock)} cards is impossible; "
                "deals leave 31, 24, 17, 10, 3 or 0"
            )
        if len(absent) != unknown:
            cause = "some card or ?? is missing" if len(absent) > unknown else "too many"
            raise EasthavenError(
                f"the position has {len(counts) + unknown} cards, not 52 ({cause}); "
                f"not named: {' '.join(absent) or 'none'}"
            )

    def _cards(self) -> Iterable[str | None]:
        for pile in (*self.columns, self.stock):
            yield from pile
        for suit, height in enumerate(self.foundations):
            yield from CARD_NAMES[suit : 4 * height : 4]

    @classmethod
    def from_layout(cls, layout: Any) -> "Position":
        """An opening position.

        Args:
            layout: A mapping with `columns`, seven lists of three cards with the face-up one last,
                and `stock`, 31 cards in dealing order.

        Raises:
            EasthavenError: The layout has another form, or its cards do not make one deck.
        """
        if not isinstance(layout, Mapping) or not {"columns", "stock"} <= layout.keys():
            raise EasthavenError("a layout needs the keys 'columns' and 'stock'")
        position = cls(layout["columns"], (MAX_FACE_DOWN,) * COLUMNS, (0,) * 4, layout["stock"])
        if any(len(cards) != 3 for cards in position.columns):
            raise EasthavenError("each column of a layout has 3 cards; give others as a position")
        return position

    @classmethod
    def from_table(cls, tables: Tables, reveal: bool) -> "Position":
        """The position in the engine's record, as `Game.tables` gives it.

        Args:
            tables: An array of one record.
            reveal: Name the unseen cards too.
        """
        table, reveal = tables[0], switch("reveal", reveal)
        deck = [CARD_NAMES[card] if reveal else None for card in table["deck"].tolist()]
        support, face_down = table["support"].tolist(), table["face_down"].tolist()
        columns = []
        for column, card in enumerate(table["top"].tolist()):
            face_up: list[str | None] = []
            while card < CARDS:
                face_up.insert(0, CARD_NAMES[card])
                card = support[card]
            columns.append((*deck[column::COLUMNS][: face_down[column]], *face_up))
        heights = [(int(table["foundation"]) & CLUBS << suit).bit_count() for suit in range(4)]
        stock = deck[CARDS - int(table["stock"]) :]
        return cls(tuple(columns), tuple(face_down), tuple(heights), tuple(stock))

    @property
    def is_complete(self) -> bool:
        """Whether every card is named."""
        return None not in self._cards()

    def to_table(self, seed: int | None = None) -> Tables:
        """The engine's record, in an array of one.

        Args:
            seed: Shuffles the unnamed cards into the unknown places.

        Raises:
            EasthavenError: Two or more cards are unknown, and there is no seed.
        """
        return tables_of(self, None if seed is None else np.array([seed_number(seed)], np.uint64))


def tables_of(position: Position, seeds: NDArray[np.uint64] | None) -> Tables:
    """A position's record for each seed, which draws its unknown cards. With none, one record."""
    named = set(position._cards())
    spare = np.array([c for c, name in enumerate(CARD_NAMES) if name not in named], np.uint8)
    if len(spare) > 1 and seeds is None:
        raise EasthavenError(
            f"{len(spare)} cards of the position are unknown, and this needs them all: "
            "name the stock's cards, and write face-down ones like [4S]"
        )
    tables, face_up = np.zeros(1, TABLE), np.full((COLUMNS, CARDS), CARDS, np.int64)
    hidden: dict[int, str | None] = {}  # By slot of the deck.
    for column, (cards, down) in enumerate(zip(position.columns, position.face_down, strict=True)):
        hidden |= {COLUMNS * height + column: card for height, card in enumerate(cards[:down])}
        face_up[column, : len(cards) - down] = [CARD_NUMBERS[str(card)] for card in cards[down:]]
    hidden |= dict(enumerate(position.stock, CARDS - len(position.stock)))
    numbers = [spare[0] if card is None else CARD_NUMBERS[card] for card in hidden.values()]
    tables["deck"][0, list(hidden)] = numbers
    tables["face_down"], tables["stock"] = position.face_down, len(position.stock)
    single.arrange(tables, face_up, np.array(position.foundations, np.int64))
    if seeds is not None:
        tables = tables.repeat(len(seeds))
        unknown = np.array([slot for slot, card in hidden.items() if card is None], np.int64)
        single.draw_unknown(tables, unknown, spare, seeds, np.empty(CARDS, np.uint8))
    return tables
