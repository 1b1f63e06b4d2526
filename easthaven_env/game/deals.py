"""A deal as a value: its name, the grammar of sets of deals, and the table that it starts from."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import brief, one_of, whole_number
from easthaven_env.engine import single
from easthaven_env.engine.lanes import FIRST_TRAINING_DEAL
from easthaven_env.engine.table import CARDS, LEVELS, TABLE
from easthaven_env.errors import EasthavenError
from easthaven_env.game import meter
from easthaven_env.game.position import Position, Tables, tables_of
from easthaven_env.game.position_text import format_position, is_position, parse_position
from easthaven_env.game.verdicts import SETS, verdicts

MAX_DEALS = 1_000_000
MAX_STREAMS = 20  # The engine keeps their levels in one word.
SET_NAMES = "train", "validation", "benchmark", "benchmark-winnable"
FIRST_MERSENNE_GAME = 32000
# Before its shuffle, the Microsoft deck is in our own order. The other goes suit by suit: clubs,
# spades, hearts, diamonds.
_BY_SUIT = [4 * rank + suit for suit in (0, 3, 2, 1) for rank in range(13)]
_NUMBERS = {"": (0, 2**64 - 1), "pysol:": (1, 10**20), "pysol:ms": (1, 2**33 - 1)}
_TERM = re.compile(
    r"(?:level(?P<level>[^:]{0,20}):)?(?:"
    r"(?P<shuffle>pysol:ms|pysol:|)(?P<first>[0-9]{1,30})(?:-(?P=shuffle)?(?P<last>[0-9]{1,30}))?"
    r"|(?P<set>[a-z-]+)(?:\[(?P<start>[0-9]{0,18}):(?P<stop>[0-9]{0,18})\])?)"
)
# 1,234 may be one deal or two. 0-99,100-199 can only be two ranges.
_THOUSANDS = re.compile(
    r"(?<![0-9,])[0-9]{1,3}(?:[,\u00a0\u2009\u202f][0-9]{3})+(?![0-9]|,[0-9])"
    r"|(?<![0-9])[0-9]{1,3}[,\s]0[0-9]{2}(?![0-9])"
)
_BETWEEN_RANGES = re.compile(r"(-[0-9]+),(?=[0-9]+-)")

Name = int | str
"""A deal's standard name: `7`, `pysol:7`, either after `levelN:`, or a position on one line."""


@dataclass(frozen=True, slots=True)
class Deal:
    """A numbered shuffle at a level, or a position. Equal games are equal values."""

    number: int
    shuffle: str = ""
    """Whose number it is: ours, `pysol:` or `pysol:ms`."""
    level: int | None = LEVELS
    """None until an env or an agent supplies it."""
    position: Position | None = None

    @classmethod
    def of(cls, deal: "DealLike", level: int | None = LEVELS) -> "Deal":
        """Read a name, a `Position`, or a `deal`, `layout` or `position` option.

        `level` is for a deal that names none.
        """
        if isinstance(deal, Deal):
            return deal if deal.level or not level else cls(deal.number, deal.shuffle, level)
        if isinstance(deal, str):
            return _one_deal(deal, level)
        if isinstance(deal, Position):
            return cls(0, position=deal)
        if isinstance(deal, Mapping):
            return cls.of(_option(deal), level)
        return cls(whole_number("a deal number", deal, *_NUMBERS[""]), "", level)

    @property
    def name(self) -> Name:
        """What users and files call it. The whole game needs no level."""
        if self.position:
            return format_position(self.position, " / ")
        whole = f"{self.shuffle}{self.number}" if self.shuffle else self.number
        return whole if self.level in (LEVELS, None) else f"level{self.level}:{whole}"

    @property
    def verdict(self) -> str | None:
        """The solver's, under standard rules, if the package ships one."""
        for name, (shuffle, numbers) in SETS.items():
            if self.shuffle == shuffle and self.number in numbers:
                known = verdicts(name, self.level or LEVELS)
                return known[place] if (place := self.number - numbers[0]) < len(known) else None
        return None

    def __str__(self) -> str:
        return "a given position" if self.position else f"deal {self.name}"


DealLike = Deal | Name | Mapping[str, Any] | Position
DealsLike = DealLike | Iterable[DealLike]


def check_level(level: Any) -> int:
    return whole_number("level", level, 1, LEVELS)


def _option(option: Mapping[str, Any]) -> Any:
    if option.keys() == {field.name for field in fields(Position)}:
        return Position(**option)  # As a spec's JSON holds one.
    if len(option) != 1 or not option.keys() <= {"deal", "layout", "position"}:
        raise EasthavenError(
            f"give one of the options 'deal', 'layout' and 'position', not {brief(list(option))}"
        )
    ((kind, value),) = option.items()
    if kind == "layout":
        return Position.from_layout(value)
    return value if kind == "deal" or isinstance(value, Position) else parse_position(value)


@lru_cache(maxsize=2**14)
def _one_deal(text: str, level: int | None) -> Deal:
    if is_position(text):
        if re.match(r"\s*level\s*\w*\s*:", text, re.I):
            raise EasthavenError("a position is played as it lies, so it takes no level")
        return Deal(0, position=parse_position(text))
    terms = _terms(text, "one such as 7, pysol:7 or level2:7")
    deals = [*islice((deal for term in terms for deal in _expand(term, level)), 2)]
    if len(deals) != 1 or terms[0]["set"]:
        kind = "a range or a set" if deals else "empty"
        raise EasthavenError(f"{brief(text)} is {kind}, but one deal is needed here")
    return deals[0]


def _terms(text: str, examples: str) -> list[re.Match[str]]:
    """The deals, ranges and named sets that some text lists."""
    if number := _THOUSANDS.search(_BETWEEN_RANGES.sub(r"\1;", text)):
        raise EasthavenError(
            f"{brief(number[0])} could be one number or two; write numbers without separators, "
            "and put a space after a comma between deals"
        )
    tight = re.sub(r" ?([-:\[]) ?| (\])", r"\1\2", " ".join(text.lower().split()))
    terms = []
    for word in tight.replace("level ", "level").replace(",", " ").split():
        term = _TERM.fullmatch(word)
        if not term or (term["set"] not in (None, *SET_NAMES) and term["stop"] is None):
            raise EasthavenError(f"{brief(word)} is not a deal; write {examples}")
        terms.append(term)
    return terms


def _level(term: re.Match[str], default: int | None) -> int | None:
    if (level := term["level"]) is None:
        return default
    return check_level(int(level) if re.fullmatch("-?[0-9]+", level) else level)


def _expand(term: re.Match[str], default: int | None) -> Iterator[Deal]:
    level = _level(term, default)
    shuffle, numbers = _named_set(term, level) if term["set"] else _range(term)
    for number in numbers:
        # PySolFC's low numbers use the Microsoft generator with or without `ms`.
        yield Deal(number, "pysol:" if shuffle and number < FIRST_MERSENNE_GAME else shuffle, level)


def _range(term: re.Match[str]) -> tuple[str, Sequence[int]]:
    shuffle = term["shuffle"]
    low, high = (
        whole_number(f"a {'PySolFC ' if shuffle else ''}deal number", int(end), *_NUMBERS[shuffle])
        for end in (term["first"], term["last"] or term["first"])
    )
    if low > high:
        raise EasthavenError(f"the deal range {term[0]} runs backwards")
    if high - low >= MAX_DEALS:
        raise EasthavenError(f"the deal range {term[0]} is larger than the limit of {MAX_DEALS:,}")
    return shuffle, range(low, high + 1)


def _named_set(term: re.Match[str], level: int | None) -> tuple[str, Sequence[int]]:
    name = one_of("set of deals", term["set"], SET_NAMES)
    whole: Sequence[int]
    if name == "train":
        if not term["stop"]:
            raise EasthavenError(
                "train is an endless stream, which only an environment's deals can be, and alone; "
                "a part of it needs an end, as in train[:1000], and to score, use validation"
            )
        shuffle, whole = "", range(int(FIRST_TRAINING_DEAL), 2**63)
    else:
        shuffle, whole = SETS[name.removesuffix("-winnable")]
    if name.endswith("-winnable"):
        known = zip(whole, verdicts("benchmark", level or LEVELS), strict=False)
        whole = [number for number, verdict in known if verdict == "winnable"]
    start, stop = int(term["start"] or 0), int(term["stop"] or len(whole))
    if not start < stop <= len(whole):
        raise EasthavenError(f"{term[0]} is empty or too long; {name} has {len(whole):,} deals")
    if stop - start > MAX_DEALS:
        raise EasthavenError(f"{term[0]} is larger than the limit of {MAX_DEALS:,}")
    return shuffle, whole[start:stop]


def deals_in(text: str, level: int | None, ranges_end_prefixes: bool = True) -> Iterator[Deal]:
    """The deals that one line of text lists."""
    if is_position(text):
        yield Deal.of(text)
        return
    terms = _terms(text, "7, pysol:7, 0-999, pysol:1-500, validation[:100] or benchmark")
    for before, term in pairwise(terms):
        is_range = before["last"] and ranges_end_prefixes
        lacks_shuffle = before["shuffle"] and not (term["shuffle"] or term["level"] or is_range)
        if term["first"] and (lacks_shuffle or (before["level"] and not term["level"])):
            raise EasthavenError(
                f"{term[0]} could be meant to share the prefix of {before[0]}; "
                "write the prefix again, or list the deals that have none first"
            )
    for term in terms:
        yield from _expand(term, level)


def deal_list(deals: DealsLike, level: int | None = LEVELS) -> list[Deal]:
    """The deals of a set, in order. `level` is for those that name none."""
    is_one = isinstance(deals, str | bytes | Mapping) or not np.iterable(deals)
    items: Any = [deals] if is_one else deals
    too_many = isinstance(items, range) and bool(items[MAX_DEALS:])
    every = (
        deal
        for item in items
        for deal in (deals_in(item, level) if isinstance(item, str) else [Deal.of(item, level)])
    )
    listed = [] if too_many else list(islice(every, MAX_DEALS + 1))
    if too_many or len(listed) > MAX_DEALS:
        raise EasthavenError(f"the set of deals is larger than the limit of {MAX_DEALS:,}")
    if not listed:
        raise EasthavenError("the set of deals is empty")
    return listed


def deal_set(deals: DealsLike, level: int | None = LEVELS) -> list[Deal]:
    """`deal_list` for measurements: each names all its cards, and none would be counted twice."""
    listed = deal_list(deals, level)
    if len(set(listed)) < len(listed):
        raise EasthavenError(f"{Counter(listed).most_common(1)[0][0]} is listed twice")
    lay_out([deal for deal in listed if deal.position])
    return listed


def parse_deals(deals: DealsLike) -> list[Name]:
    """List the deals of a set.

    Args:
        deals: Text such as `"0-999"`, `"7, pysol:1-500"`, `"validation"`, `"benchmark"` or
            `"benchmark-winnable"`; a part of a named set, such as `"validation[:100]"` or
            `"train[100:200]"`; any of those at a level, such as `"level2:validation"`; one deal,
            layout or position; or any iterable of these.

    Returns:
        The standard name of each, in order: an `int` for one of our deals, otherwise text.

    Raises:
        EasthavenError: The set is empty, has over 1,000,000 deals, or holds something that is
            not a deal. `"train"` is endless, so it cannot be listed.
    """
    return [deal.name for deal in deal_list(deals)]


def training_levels(deals: object, default: int) -> list[int]:
    """The levels that `train` or a mix such as `level1:train, level2:train` names, else none."""
    texts = deals if isinstance(deals, list | tuple) else [deals]
    if not all(isinstance(text, str) and "train" in text.lower() for text in texts):
        return []
    terms = _terms(", ".join(map(str, texts)), "train, or level1:train, level2:train")
    if any(term["set"] != "train" or term["stop"] is not None for term in terms):
        return []
    if len(terms) > MAX_STREAMS:
        raise EasthavenError(f"a mix of train has at most {MAX_STREAMS} parts, not {len(terms)}")
    return [_level(term, default) or default for term in terms]


def describe_deals(deals: Iterable[Deal | Name]) -> str:
    """A short label for a set, such as `level2:validation[:100]`."""
    listed = [Deal.of(deal) for deal in deals]
    first, count, levels = listed[0], len(listed), {deal.level or LEVELS for deal in listed}
    numbers = range(first.number, first.number + count)
    in_a_row = all(
        (deal.number, deal.shuffle, deal.position) == (number, first.shuffle, None)
        for deal, number in zip(listed, numbers, strict=True)
    )
    if len(levels) > 1 or not in_a_row:
        at = f" of {describe_levels(levels)}" * (levels != {LEVELS})
        return f"{count} listed deal{'s' * (count > 1)}{at}"
    for name, (shuffle, whole) in SETS.items():
        if count > 1 and shuffle == first.shuffle and numbers[0] in whole and numbers[-1] in whole:
            start = whole.index(numbers[0])
            part = f"[{start or ''}:{start + count}]" * (count < len(whole))
            return f"level{first.level}:" * (levels != {LEVELS}) + name + part
    return f"{first.name}-{numbers[-1]}" if count > 1 else str(first.name)


def describe_levels(levels: Iterable[int]) -> str:
    *lower, highest = sorted(set(levels))
    return f"levels {', '.join(map(str, lower))} and {highest}" if lower else f"level {highest}"


def lay_out(deals: Sequence[Deal], seeds: NDArray[np.uint64] | None = None) -> Tables:
    """The first table of each deal. Its seed draws any cards that a position leaves unknown."""
    if meter.active:
        meter.active.deal(meter.held_out(deals))
    tables = np.zeros(len(deals), TABLE)
    levels = np.array([deal.level or LEVELS for deal in deals], np.int64)
    numbers: dict[int, int] = {}
    decks: dict[int, bytes] = {}
    positions: dict[Position, list[int]] = {}
    for row, deal in enumerate(deals):
        if deal.position:
            positions.setdefault(deal.position, []).append(row)
        elif deal.shuffle:
            decks[row] = pysol_deck(deal.number, deal.shuffle == "pysol:ms")
        else:
            numbers[row] = deal.number
    if numbers:
        rows = np.array(list(numbers), np.int64)
        single.lay_out_numbers(tables, rows, np.array(list(numbers.values()), np.uint64), levels)
    if decks:
        rows = np.array(list(decks), np.int64)
        tables["deck"][rows] = np.frombuffer(b"".join(decks.values()), np.uint8).reshape(-1, CARDS)
        single.lay_out_decks(tables, rows, levels)
    for position, same in positions.items():
        tables[same] = tables_of(position, None if seeds is None else seeds[same])
    return tables


def _microsoft_draws(number: int) -> Iterator[int]:
    """The C library's `rand`, as FreeCell Pro widened it for numbers of 32 and 33 bits."""
    state = number
    while True:
        state = (214013 * state + 2531011) % 2**32
        bits = state >> 16
        yield bits + 1 if number >= 2**32 else bits % 2**15 + 2**15 * (number >= 2**31)


@lru_cache(maxsize=2**14)
def pysol_deck(number: int, microsoft: bool) -> bytes:
    """A game's cards in dealing order. Each is drawn from those left, whose last fills the gap."""
    sizes = range(CARDS, 0, -1)
    if microsoft or number < FIRST_MERSENNE_GAME:
        left = list(range(CARDS))
        places = [draw % size for size, draw in zip(sizes, _microsoft_draws(number), strict=False)]
    else:
        left, twister = _BY_SUIT.copy(), random.Random(number)
        places = [int(twister.random() * size) for size in sizes]
    dealt = []
    for place in places:
        dealt.append(left[place])
        left[place] = left[-1]
        left.pop()
    return bytes(dealt)
