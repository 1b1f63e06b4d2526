"""Deals and sets of deals: their names, and the tables they stand for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import brief, one_of, warn, whole_number
from easthaven_env.engine import single
from easthaven_env.engine.lanes import FIRST_TRAINING_DEAL
from easthaven_env.engine.table import CARDS, LEVELS, TABLE
from easthaven_env.errors import EasthavenError
from easthaven_env.game.levels import at_level, split_level, typed_level
from easthaven_env.game.position import Position, Tables, tables_of
from easthaven_env.game.position_text import format_position, parse_position
from easthaven_env.game.pysol import FIRST_MERSENNE_GAME, pysol_deck
from easthaven_env.game.verdicts import winnable_benchmark_deals

Deal = int | str
"""One of our deal numbers, `pysol:N`, `pysol:msN`, any of those after `levelN:`, or a position."""
DealLike = Deal | Mapping[str, Any] | Position
DealsLike = Deal | Iterable[DealLike]

MAX_DEALS = 1_000_000
MAX_STREAMS = 20  # The engine keeps their levels in one word.
BENCHMARK = "pysol:1-10000"
VALIDATION = "2000000-2009999"
TRAIN = "train"
_NAMED_SETS = {"benchmark": BENCHMARK, "validation": VALIDATION}
SET_NAMES = TRAIN, "validation", "benchmark", "benchmark-winnable"
_LIMITS = {"": (0, 2**64 - 1), "pysol:": (1, 10**20), "pysol:ms": (1, 2**33 - 1)}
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


def parse_deal(deal: DealLike, level: int = LEVELS) -> Deal:
    """The standard name of a deal, a `Position`, or a `deal`, `layout` or `position` option.

    `level` is for a numbered deal whose name has none.
    """
    if type(deal) is int and 0 <= deal < 2**64:
        return at_level(deal, level)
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
        return parse_deal(value, level)
    if isinstance(deal, Position):
        return format_position(deal, " / ")
    if not isinstance(deal, str):
        return at_level(whole_number("a deal number", deal, *_LIMITS[""]), level)
    if _is_position(deal):
        if typed_level(deal, 0)[0]:
            raise EasthavenError("a position is played as it lies, so it takes no level")
        return _position_name(deal)
    level, whole = typed_level(deal, level)
    prefix, numbers = _parse_range(whole, "one such as 7, pysol:7 or level2:7")
    if len(numbers) > 1:
        raise EasthavenError(f"{deal} is a range, but one deal is needed here")
    return at_level(_name(prefix, numbers[0]), level)


def check_separators(text: str, lenient: bool) -> None:
    """Refuse a thousands separator. If `lenient`, only warn where a comma could part two deals."""
    for number in _THOUSANDS.finditer(_BETWEEN_RANGES.sub(r"\1;", text)):
        advice = "write numbers without separators, and put a space after a comma between deals"
        if not (lenient and re.fullmatch(r"[0-9]+(,[1-9][0-9]*)+", number[0])):
            raise EasthavenError(f"{brief(number[0])} could be one number or two; {advice}")
        warn(f"{brief(number[0])} is read as separate deals, not as one number; {advice}")


def _named_set(name: str, level: int) -> Sequence[Deal]:
    if name == TRAIN:
        return range(int(FIRST_TRAINING_DEAL), 2**63)
    if name == "benchmark-winnable":
        return winnable_benchmark_deals(level)
    prefix, numbers = _parse_range(_NAMED_SETS[one_of("set of deals", name, SET_NAMES)])
    return [_name(prefix, number) for number in numbers]


def _part_of(name: str, first: str, end: str, level: int) -> Sequence[Deal]:
    whole = _named_set(name, level)
    start, stop = int(first or 0), int(end or len(whole))
    if name == TRAIN and not end:
        raise EasthavenError("train is endless, so a part of it needs an end, as in train[:100]")
    if not start < stop <= len(whole):
        raise EasthavenError(
            f"{name}[{first}:{end}] is empty or too long; {name} has {len(whole):,} deals"
        )
    return whole[start:stop]


def _parts(text: str) -> list[str]:
    tight = re.sub(r" ?([-:\[]) ?| (\])", r"\1\2", " ".join(text.lower().split()))
    return re.sub(r"\blevel (?=[0-9])", "level", tight).replace(",", " ").split()


def _expand(deals: Any, default: int) -> Iterable[Deal]:
    if not isinstance(deals, str) or _is_position(deals):
        yield parse_deal(deals, default)
        return
    check_separators(deals, lenient=True)
    for level, word in (typed_level(part, default) for part in _parts(deals)):
        if word == TRAIN:
            raise EasthavenError(
                "train is an endless stream, which only an environment's deals can be, and alone; "
                "write train[:1000] for a part of it, and to score, use validation"
            )
        whole: Iterable[Deal]
        if part := _PART.fullmatch(word):
            whole = _part_of(part[1], part[2], part[3], level)
        elif word in SET_NAMES:
            whole = _named_set(word, level)
        else:
            prefix, numbers = _parse_range(word)
            whole = (_name(prefix, number) for number in numbers)
        yield from (at_level(deal, level) for deal in whole)


def parse_deals(deals: DealsLike) -> list[Deal]:
    """List the deals of a set.

    Args:
        deals: Text such as `"0-999"`, `"pysol:1-500, 7"`, `"validation"`, `"benchmark"` or
            `"benchmark-winnable"`; a part of a named set, such as `"validation[:100]"` or
            `"train[100:200]"`; any of those at a level, such as `"level2:validation"`; one deal,
            layout or position; or any iterable of these.

    Returns:
        The standard name of each, in order: an `int` for one of our deals, otherwise text.

    Raises:
        EasthavenError: The set is empty, has over 1,000,000 deals, or holds something that is
            not a deal. `"train"` is endless, so it cannot be listed.
    """
    return deals_at(deals, LEVELS)


def deals_at(deals: DealsLike, level: int) -> list[Deal]:
    """`parse_deals`, with a level for the deals whose names have none."""
    single_item = isinstance(deals, str | bytes | Mapping) or not np.iterable(deals)
    items: Any = [deals] if single_item else deals
    too_many = isinstance(items, range) and bool(items[MAX_DEALS:])
    every = (deal for item in items for deal in _expand(item, level))
    names = [] if too_many else list(islice(every, MAX_DEALS + 1))
    if too_many or len(names) > MAX_DEALS:
        raise EasthavenError(f"the set of deals is larger than the limit of {MAX_DEALS:,}")
    if not names:
        raise EasthavenError("the set of deals is empty")
    return names


def training_levels(deals: object, default: int) -> list[int]:
    """The levels that `train` or a mix such as `level1:train, level2:train` names, else none."""
    texts = deals if isinstance(deals, list | tuple) else [deals]
    if not all(isinstance(text, str) and TRAIN in text.lower() for text in texts):
        return []
    parts = [typed_level(part, default) for text in texts for part in _parts(str(text))]
    if any(word != TRAIN for _, word in parts):
        return []
    if len(parts) > MAX_STREAMS:
        raise EasthavenError(f"a mix of train has at most {MAX_STREAMS} parts, not {len(parts)}")
    return [level for level, _ in parts]


def distinct_deals(deals: DealsLike, level: int = LEVELS) -> list[Deal]:
    """Like `parse_deals`, for measurements: a deal counted twice would narrow the interval."""
    names = deals_at(deals, level)
    seen: set[Deal] = set()
    for name in names:
        plain = without_alias(name)
        if plain in seen:
            raise EasthavenError(f"deal {name} is listed twice")
        seen.add(plain)
    return names


def without_alias(deal: Deal) -> Deal:
    """Low PySolFC numbers use the Microsoft generator with or without `ms`."""
    _, is_alias, number = str(deal).rpartition("pysol:ms")
    return str(deal).replace("ms", "") if is_alias and int(number) < FIRST_MERSENNE_GAME else deal


def positions_among(deals: Sequence[Deal]) -> list[Deal]:
    return [deal for deal in deals if isinstance(deal, str) and _is_position(deal)]


def describe_deals(deals: Sequence[Deal]) -> str:
    """A short label for a set of parsed deals."""
    levels, whole = zip(*map(split_level, deals), strict=True)
    if len(set(levels)) > 1:
        return f"{len(deals)} listed deals of {describe_levels(levels)}"
    label = _describe_whole(whole)
    if label.endswith(("deal", "deals")):
        return label + f" of level {levels[0]}" * (levels[0] != LEVELS)
    return str(at_level(label, levels[0]))


def describe_levels(levels: Iterable[int]) -> str:
    *lower, highest = sorted(set(levels))
    return f"levels {', '.join(map(str, lower))} and {highest}" if lower else f"level {highest}"


def _describe_whole(deals: Sequence[Deal]) -> str:
    first, last = str(deals[0]), str(deals[-1])
    if _RANGE.fullmatch(first) and _RANGE.fullmatch(last):
        prefix, (start,) = _parse_range(first)
        if all(deal == _name(prefix, start + i) for i, deal in enumerate(deals)):
            label = first if len(deals) == 1 else f"{first}-{start + len(deals) - 1}"
            return next((name for name, text in _NAMED_SETS.items() if text == label), label)
    return f"{len(deals)} listed deal{'s' * (len(deals) > 1)}"


@lru_cache(maxsize=2**14)
def _pysol_deck(deal: str) -> bytes:
    prefix, (number,) = _parse_range(deal)
    return pysol_deck(number, microsoft=prefix == "pysol:ms")


def lay_out(deals: Sequence[Deal], seeds: NDArray[np.uint64] | None = None) -> Tables:
    """The first table of each parsed deal. Its seed draws any cards a position leaves unknown."""
    tables = np.zeros(len(deals), TABLE)
    numbers: dict[int, int] = {}
    decks: dict[int, bytes] = {}
    positions: dict[str, list[int]] = {}
    levels = np.full(len(deals), LEVELS, np.int64)
    for row, deal in enumerate(deals):
        if isinstance(deal, str):
            levels[row], deal = split_level(deal)
        if isinstance(deal, int):
            numbers[row] = deal
        elif _is_position(deal):
            positions.setdefault(deal, []).append(row)
        else:
            decks[row] = _pysol_deck(deal)
    if numbers:
        rows = np.array(list(numbers), np.int64)
        single.lay_out_numbers(tables, rows, np.array(list(numbers.values()), np.uint64), levels)
    if decks:
        rows = np.array(list(decks), np.int64)
        tables["deck"][rows] = np.frombuffer(b"".join(decks.values()), np.uint8).reshape(-1, CARDS)
        single.lay_out_decks(tables, rows, levels)
    for text, same in positions.items():
        tables[same] = tables_of(parse_position(text), None if seeds is None else seeds[same])
    return tables
