"""Deals and sets of deals: their names, and the tables they stand for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import brief, one_of, warn, whole_number
from easthaven_env.engine import single
from easthaven_env.engine.lanes import FIRST_TRAINING_DEAL
from easthaven_env.engine.table import CARDS, TABLE
from easthaven_env.errors import EasthavenError
from easthaven_env.game.position import Position, Tables, tables_of
from easthaven_env.game.position_text import format_position, parse_position
from easthaven_env.game.verdicts import winnable_benchmark_deals

Deal = int | str
"""One of our deal numbers, `pysol:N`, `pysol:msN`, or a position on one line."""
DealLike = Deal | Mapping[str, Any] | Position
DealsLike = Deal | Iterable[DealLike]

MAX_DEALS = 1_000_000
BENCHMARK = "pysol:1-10000"
VALIDATION = "2000000-2009999"
TRAIN = "train"
_NAMED_SETS = {"benchmark": BENCHMARK, "validation": VALIDATION}
SET_NAMES = TRAIN, "validation", "benchmark", "benchmark-winnable"
_LIMITS = {"": (0, 2**64 - 1), "pysol:": (1, 10**20), "pysol:ms": (1, 2**33 - 1)}
_FIRST_MERSENNE_GAME = 32000
_RANGE = re.compile(r"(pysol:ms|pysol:|)([0-9]{1,30})(?:-(?:\1)?([0-9]{1,30}))?")
# 1,234 may be one deal or two. 0-99,100-199 can only be two ranges.
_THOUSANDS = re.compile(
    r"(?<![0-9,])[0-9]{1,3}(?:[,\u00a0\u2009\u202f][0-9]{3})+(?![0-9]|,[0-9])"
    r"|(?<![0-9])[0-9]{1,3}[,\s]0[0-9]{2}(?![0-9])"
)
_BETWEEN_RANGES = re.compile(r"(-[0-9]+),(?=[0-9]+-)")
_PART = re.compile(r"([a-z-]+)\[([0-9]{0,18}):([0-9]{0,18})\]")


def _parse_range(
    text: str, examples: str = "7, pysol:7, 0-999, pysol:1-500, validation[:100] or benchmark"
) -> tuple[str, range]:
    match = _RANGE.fullmatch(text.strip().lower())
    if not match:
        raise EasthavenError(f"{brief(text)} is not a deal; write {examples}")
    prefix, first, last = match.groups()
    low, high = (
        whole_number(f"a {'PySolFC ' if prefix else ''}deal number", int(end), *_LIMITS[prefix])
        for end in (first, last or first)
    )
    if low > high:
        raise EasthavenError(f"the deal range {text} runs backwards")
    if high - low >= MAX_DEALS:
        raise EasthavenError(f"the deal range {text} is larger than the limit of {MAX_DEALS:,}")
    return prefix, range(low, high + 1)


def _name(prefix: str, number: int) -> Deal:
    return f"{prefix}{number}" if prefix else number


def _is_position(text: str) -> bool:
    return "stock" in text.lower()


@lru_cache(maxsize=64)
def _position_name(text: str) -> Deal:
    return parse_deal(parse_position(text))


def parse_deal(deal: DealLike) -> Deal:
    """The standard name of a deal, a `Position`, or a `deal`, `layout` or `position` option."""
    if type(deal) is int and 0 <= deal < 2**64:
        return deal
    if isinstance(deal, Mapping) and deal.keys() == {field.name for field in fields(Position)}:
        deal = Position(**deal)  # As a spec's JSON holds one.
    if isinstance(deal, Mapping):
        if len(deal) != 1 or not deal.keys() <= {"deal", "layout", "position"}:
            raise EasthavenError(
                f"give one of the options 'deal', 'layout' and 'position', not {brief(list(deal))}"
            )
        ((kind, value),) = deal.items()
        if kind == "layout":
            value = Position.from_layout(value)
        elif kind == "position" and not isinstance(value, Position):
            value = parse_position(value)
        return parse_deal(value)
    if isinstance(deal, Position):
        return format_position(deal, " / ")
    if not isinstance(deal, str):
        return whole_number("a deal number", deal, *_LIMITS[""])
    if _is_position(deal):
        return _position_name(deal)
    prefix, numbers = _parse_range(deal, "one such as 7 or pysol:7")
    if len(numbers) > 1:
        raise EasthavenError(f"{deal} is a range, but one deal is needed here")
    return _name(prefix, numbers[0])


def check_separators(text: str, lenient: bool) -> None:
    """Refuse a thousands separator. If `lenient`, only warn where a comma could part two deals."""
    for number in _THOUSANDS.finditer(_BETWEEN_RANGES.sub(r"\1;", text)):
        advice = "write numbers without separators, and put a space after a comma between deals"
        if not (lenient and re.fullmatch(r"[0-9]+(,[1-9][0-9]*)+", number[0])):
            raise EasthavenError(f"{brief(number[0])} could be one number or two; {advice}")
        warn(f"{brief(number[0])} is read as separate deals, not as one number; {advice}")


def _named_set(name: str) -> Sequence[Deal]:
    if name == TRAIN:
        return range(int(FIRST_TRAINING_DEAL), 2**63)
    if name == "benchmark-winnable":
        return winnable_benchmark_deals()
    prefix, numbers = _parse_range(_NAMED_SETS[one_of("set of deals", name, SET_NAMES)])
    return [_name(prefix, number) for number in numbers]


def _part_of(name: str, first: str, end: str) -> Sequence[Deal]:
    whole = _named_set(name)
    start, stop = int(first or 0), int(end or len(whole))
    if name == TRAIN and not end:
        raise EasthavenError("train is endless, so a part of it needs an end, as in train[:100]")
    if not start < stop <= len(whole):
        raise EasthavenError(
            f"{name}[{first}:{end}] is empty or too long; {name} has {len(whole):,} deals"
        )
    return whole[start:stop]


def _expand(deals: Any) -> Iterable[Deal]:
    if not isinstance(deals, str) or _is_position(deals):
        yield parse_deal(deals)
        return
    check_separators(deals, lenient=True)
    tight = re.sub(r" ?([-:\[]) ?| (\])", r"\1\2", " ".join(deals.split()))
    for word in tight.replace(",", " ").lower().split():
        if word == TRAIN:
            raise EasthavenError(
                "train is an endless stream, which only an environment's deals can be, and alone; "
                "write train[:1000] for a part of it, and to score, use validation"
            )
        if part := _PART.fullmatch(word):
            yield from _part_of(*part.groups())
        elif word in SET_NAMES:
            yield from _named_set(word)
        else:
            prefix, numbers = _parse_range(word)
            yield from (_name(prefix, number) for number in numbers)


def parse_deals(deals: DealsLike) -> list[Deal]:
    """List the deals of a set.

    Args:
        deals: Text such as `"0-999"`, `"pysol:1-500, 7"`, `"validation"`, `"benchmark"` or
            `"benchmark-winnable"`; a part of a named set, such as `"validation[:100]"` or
            `"train[100:200]"`; one deal, layout or position; or any iterable of these.

    Returns:
        The standard name of each, in order: an `int` for one of our deals, otherwise text.

    Raises:
        EasthavenError: The set is empty, has over 1,000,000 deals, or holds something that is
            not a deal. `"train"` is endless, so it cannot be listed.
    """
    single_item = isinstance(deals, str | bytes | Mapping) or not np.iterable(deals)
    items: Any = [deals] if single_item else deals
    too_many = isinstance(items, range) and bool(items[MAX_DEALS:])
    every = (deal for item in items for deal in _expand(item))
    names = [] if too_many else list(islice(every, MAX_DEALS + 1))
    if too_many or len(names) > MAX_DEALS:
        raise EasthavenError(f"the set of deals is larger than the limit of {MAX_DEALS:,}")
    if not names:
        raise EasthavenError("the set of deals is empty")
    return names


def is_train(deals: object) -> bool:
    return isinstance(deals, str) and deals.strip().lower() == TRAIN


def distinct_deals(deals: DealsLike) -> list[Deal]:
    """Like `parse_deals`, for measurements: a deal counted twice would narrow the interval."""
    names = parse_deals(deals)
    seen: set[Deal] = set()
    for name in names:
        plain = _without_alias(name)
        if plain in seen:
            raise EasthavenError(f"deal {name} is listed twice")
        seen.add(plain)
    return names


def _without_alias(deal: Deal) -> Deal:
    """Low PySolFC numbers use the Microsoft generator with or without `ms`."""
    if isinstance(deal, str) and deal.startswith("pysol:ms"):
        number = int(deal.removeprefix("pysol:ms"))
        if number < _FIRST_MERSENNE_GAME:
            return f"pysol:{number}"
    return deal


def positions_among(deals: Sequence[Deal]) -> list[Deal]:
    return [deal for deal in deals if isinstance(deal, str) and _is_position(deal)]


def describe_deals(deals: Sequence[Deal]) -> str:
    """A short label for a set of parsed deals."""
    first, last = str(deals[0]), str(deals[-1])
    if _RANGE.fullmatch(first) and _RANGE.fullmatch(last):
        prefix, (start,) = _parse_range(first)
        if all(deal == _name(prefix, start + i) for i, deal in enumerate(deals)):
            label = first if len(deals) == 1 else f"{first}-{start + len(deals) - 1}"
            return next((name for name, text in _NAMED_SETS.items() if text == label), label)
    return f"{len(deals)} listed deal{'s' * (len(deals) > 1)}"


@lru_cache(maxsize=2**14)
def _pysol_deck(deal: str) -> bytes:
    from pysol_cards.cards import ms_rearrange
    from pysol_cards.random import LCRandom31, MTRandom

    prefix, (number,) = _parse_range(deal)
    # PySolFC's unshuffled deck goes suit by suit: clubs, spades, hearts, diamonds.
    deck = [4 * rank + suit for suit in (0, 3, 2, 1) for rank in range(13)]
    if prefix == "pysol:ms" or number < _FIRST_MERSENNE_GAME:
        deck = LCRandom31(number).shuffle(ms_rearrange(deck))
    else:
        deck = MTRandom(number).shuffle(deck)
    return bytes(reversed(deck))


def lay_out(deals: Sequence[Deal], seeds: NDArray[np.uint64] | None = None) -> Tables:
    """The first table of each parsed deal. Its seed draws any cards a position leaves unknown."""
    tables = np.zeros(len(deals), TABLE)
    numbers: dict[int, int] = {}
    decks: dict[int, bytes] = {}
    positions: dict[str, list[int]] = {}
    for row, deal in enumerate(deals):
        if isinstance(deal, int):
            numbers[row] = deal
        elif _is_position(deal):
            positions.setdefault(deal, []).append(row)
        else:
            decks[row] = _pysol_deck(deal)
    if numbers:
        rows = np.array(list(numbers), np.int64)
        single.lay_out_numbers(tables, rows, np.array(list(numbers.values()), np.uint64))
    if decks:
        rows = np.array(list(decks), np.int64)
        tables["deck"][rows] = np.frombuffer(b"".join(decks.values()), np.uint8).reshape(-1, CARDS)
        single.lay_out_decks(tables, rows)
    for text, same in positions.items():
        tables[same] = tables_of(parse_position(text), None if seeds is None else seeds[same])
    return tables
