"""A slow, plain Easthaven, written from the rules alone to check the engine against.

It must import nothing from the product: shared code would share its mistakes.
"""

from __future__ import annotations

import copy
import heapq
import json
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import pytest

RANKS = "A23456789TJQK"
SUITS = "CDHS"
REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"

PRESETS = {
    "standard": {"foundation_returns": True, "deal_with_empty_column": True, "kings_only": False},
    "strict": {"foundation_returns": False, "deal_with_empty_column": False, "kings_only": False},
    "kings": {"foundation_returns": False, "deal_with_empty_column": True, "kings_only": True},
}


def rank(card: str) -> int:
    """1 for an ace, 13 for a king."""
    return RANKS.index(card[0]) + 1


def suit(card: str) -> int:
    return SUITS.index(card[1])


def fits(card: str, base: str) -> bool:
    """Whether `card` builds on `base`: the other colour, one rank lower."""
    return (card[1] in "DH") != (base[1] in "DH") and rank(card) + 1 == rank(base)


class Referee:
    """One game. Columns have their open end last; foundations are heights in `SUITS` order."""

    def __init__(
        self,
        columns: Iterable[Iterable[str]],
        stock: Iterable[str],
        *,
        face_down: Iterable[int] | None = None,
        foundations: Iterable[int] | None = None,
        foundation_returns: bool = True,
        deal_with_empty_column: bool = True,
        kings_only: bool = False,
        allow_repeats: bool = True,
    ) -> None:
        self.columns = [list(column) for column in columns]
        self.stock = list(stock)
        if face_down is None:
            face_down = [max(len(column) - 1, 0) for column in self.columns]
        self.face_down = list(face_down)
        self.foundations = [0, 0, 0, 0] if foundations is None else list(foundations)
        assert len(self.columns) == len(self.face_down) == 7 and len(self.foundations) == 4
        self.foundation_returns = foundation_returns
        self.deal_with_empty_column = deal_with_empty_column
        self.kings_only = kings_only
        self.allow_repeats = allow_repeats
        self.resigned = False
        self._met = {self.position()}

    @property
    def won(self) -> bool:
        return self.foundations == [13, 13, 13, 13]

    @property
    def over(self) -> bool:
        return self.won or self.resigned or self.legal_moves() == {"resign"}

    def position(self) -> Hashable:
        return (
            tuple(map(tuple, self.columns)),
            tuple(self.face_down),
            tuple(self.foundations),
            tuple(self.stock),
        )

    def copy(self) -> Referee:
        other = copy.copy(self)
        other.columns = [list(column) for column in self.columns]
        other.stock = list(self.stock)
        other.face_down = list(self.face_down)
        other.foundations = list(self.foundations)
        other._met = set(self._met)
        return other

    def legal_moves(self) -> set[str]:
        if self.won:
            return {"resign"}
        moves = set(self._moves_by_the_rules())
        if not self.allow_repeats:
            moves = {move for move in moves if self._after(move).position() not in self._met}
        if not self.stock or not moves:
            moves.add("resign")
        return moves

    def play(self, move: str) -> None:
        assert move in self.legal_moves(), f"{move} is not legal"
        if move == "resign":
            self.resigned = True
            return
        hidden = sum(self.face_down)
        self._apply(move)
        if move == "deal" or sum(self.face_down) < hidden:
            self._met = set()
        self._met.add(self.position())

    def _moves_by_the_rules(self) -> Iterator[str]:
        """Every move but `resign`, repeats included."""
        for source, column in enumerate(self.columns):
            if column and rank(column[-1]) == self.foundations[suit(column[-1])] + 1:
                yield f"{column[-1]}>F"
            for card in self._open_run(source):
                for target in range(7):
                    if target != source and self._accepts(target, card):
                        yield f"{card}>{target + 1}"
        if self.foundation_returns:
            for card in self._foundation_tops():
                for target in range(7):
                    if self._accepts(target, card):
                        yield f"{card}>{target + 1}"
        if self.stock and (self.deal_with_empty_column or all(self.columns)):
            yield "deal"

    def _open_run(self, index: int) -> list[str]:
        """The ordered, face-up cards at the open end of a column."""
        run: list[str] = []
        for card in reversed(self.columns[index][self.face_down[index] :]):
            if run and not fits(run[-1], card):
                break
            run.append(card)
        return run

    def _foundation_tops(self) -> list[str]:
        return [RANKS[height - 1] + SUITS[i] for i, height in enumerate(self.foundations) if height]

    def _accepts(self, index: int, card: str) -> bool:
        column = self.columns[index]
        if column:
            return fits(card, column[-1])
        return not self.kings_only or card[0] == "K"

    def _after(self, move: str) -> Referee:
        other = self.copy()
        other._apply(move)
        return other

    def _apply(self, move: str) -> None:
        if move == "deal":
            for column in self.columns:
                if self.stock:
                    column.append(self.stock.pop(0))
            return
        card, target = move.split(">")
        cards = self._lift(card)
        if target == "F":
            self.foundations[suit(card)] += 1
        else:
            self.columns[int(target) - 1].extend(cards)

    def _lift(self, card: str) -> list[str]:
        """Take up `card` with all that lies on it, and turn the card this uncovers."""
        for index, column in enumerate(self.columns):
            if card in column:
                depth = column.index(card)
                self.columns[index] = column[:depth]
                if depth > 0 and self.face_down[index] == depth:
                    self.face_down[index] -= 1
                return column[depth:]
        self.foundations[suit(card)] -= 1
        return [card]


def winnable(referee: Referee, limit: int) -> bool | None:
    """Whether a win can be reached with all cards known; None past `limit` positions.

    Goes by the rules alone: positions the game has already met are not barred.
    """
    if referee.won:
        return True
    start = referee.copy()
    start._met = set()  # Unused here, and costly to copy.
    seen = {start.position()}
    queue = [(0, 0, start)]
    while queue:
        _, _, game = heapq.heappop(queue)
        for move in game._moves_by_the_rules():
            child = game._after(move)
            if child.won:
                return True
            position = child.position()
            if position not in seen:
                seen.add(position)
                if len(seen) > limit:
                    return None
                heapq.heappush(queue, (_work_left(child), -len(seen), child))
    return False


def _work_left(game: Referee) -> int:
    """Orders the search so that wins come sooner. It never drops a position."""
    misfits = sum(
        not fits(card, base) for column in game.columns for base, card in pairwise(column)
    )
    return 2 * (misfits + sum(game.face_down)) + len(game.stock) - sum(game.foundations)


def read_reference(name: str) -> list[dict[str, Any]]:
    if not REFERENCE.is_dir():
        pytest.skip("needs PySolFC's and Solvitaire's outputs, which are not part of the project")
    lines = (REFERENCE / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]
