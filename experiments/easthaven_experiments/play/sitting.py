"""A person's game: moves, undo, hints, endings and saving. It knows nothing of screens."""

import secrets
import shlex
from typing import Any

import numpy as np

from easthaven_agents.players.chat import ChatAgent
from easthaven_agents.players.sb3 import ModelPolicy
from easthaven_env import DEAL, RESIGN, EasthavenError, Game, IllegalMoveError, Policy, Rules
from easthaven_env.evaluation.policies import begin_games, choose, has_memory
from easthaven_env.game.deals import Deal, DealLike
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.rules import RulesLike
from easthaven_env.game.tasks import Task
from easthaven_experiments.play.saves import Saved, SaveFile

_RANDOM_DEALS = 1_000_000
_DEAD_END_POSITIONS = 200


def _show(policy: Policy, game: Game, reveal: bool) -> int:
    """An agent's action. It sees an observation and a mask, and nothing else."""
    shown = game.observation(reveal)[np.newaxis], game.action_mask()[np.newaxis]
    return int(choose(policy, *shown)[0])


def ask(policy: Policy, game: Game, reveal: bool) -> str:
    """An agent's move, which its mask must allow."""
    action = _show(policy, game, reveal)
    if action not in np.flatnonzero(game.action_mask()):
        if isinstance(policy, ChatAgent):
            raise EasthavenError(f"{policy.name} gave no allowed move in several tries")
        advice = "; after its name, write ,mask=true" * isinstance(policy, ModelPolicy)
        raise EasthavenError(
            f"the agent chose action {action}, which its mask does not allow{advice}"
        )
    return MOVE_NAMES[action]


def _key(game: Game) -> int:
    return int(game.tables()["key"][0])


def is_dead_end(game: Game) -> bool:
    """Whether no line of moves can turn a card, deal or win. Unsure counts as no."""
    face_down = game.position().face_down
    met, queue = {_key(game)}, [game.copy()]
    while queue:
        here = queue.pop()
        actions = here.legal_actions()
        if here.won or DEAL in actions or len(met) > _DEAD_END_POSITIONS:
            return False
        for action in set(actions) - {RESIGN}:
            there = here.copy()
            there.play(action)
            if tuple(there.tables()["face_down"][0]) != face_down:
                return False
            if (key := _key(there)) not in met:
                met.add(key)
                queue.append(there)
    return True


def _random_deal(level: int | None) -> Deal:
    return Deal.of(secrets.randbelow(_RANDOM_DEALS), level)


class Sitting:
    """The game on the table. It is saved after every change, so even a crash loses nothing.

    It resumes the saved game unless that is won, `new` is set, or another deal, level or rule set
    is named. The rest of the task is that of the policy, which gives the hints. Actions return a
    line for the player; refused ones raise `EasthavenError`.
    """

    def __init__(
        self,
        file: SaveFile,
        agent: str,
        policy: Policy,
        deal: DealLike | None = None,
        new: bool = False,
        **named: Any,
    ) -> None:
        self.file, self.agent, self._policy = file, agent, policy
        self._task = task = Task.choose({agent: policy}, **named)
        self.save_error: str | None = None
        self._stored = True
        start = None if deal is None else Deal.of(deal, task.level)
        if (saved := file.read()) and not new and not saved.game().won:
            last = Deal.of(saved.deal)
            if start == last or (not start and named.get("level") in (None, last.level)):
                if named.get("rules") is None or task.rules == saved.rules:
                    self._take_up(saved)
                    self.greeting = f"Resumed {self.title}, at move {len(saved.moves)}."
                    return
                start = last
        self.greeting = self.new_game(start or _random_deal(task.level), task.rules)

    def _take_up(self, saved: Saved) -> None:
        self.game = saved.game()
        self.deal, self.undone = Deal.of(saved.deal), list(saved.undone)
        self.dead_end = is_dead_end(self.game)

    @property
    def title(self) -> str:
        return f"{self.deal}, {self.game.rules.name} rules"

    @property
    def last_move(self) -> str | None:
        return next(reversed(self.game.moves), None)

    @property
    def news(self) -> str:
        """What a front end must announce beside any other message."""
        if self.save_error:
            return f"Not saved: {self.save_error}."
        if self.game.won:
            return f"You won in {len(self.game.moves)} moves!"
        if self.dead_end:
            return "Dead end: no moves lead to a new card or a win. Undo, restart or start anew."
        return ""

    @property
    def review_tip(self) -> str:
        """How to look back on the game, once it has ended."""
        if self.save_error or not (self.game.moves and (self.game.won or self.dead_end)):
            return ""
        command = shlex.join(["easthaven", "review", str(self.file.path.absolute())])
        return f"To see its luck and its costliest moves: {command}"

    def save(self) -> bool:
        """A failure is noted in `save_error`, not raised: the game can go on without a disk."""
        saved = Saved(self.deal.name, self.game.rules, tuple(self.game.moves), tuple(self.undone))
        try:
            kept = self.file.write(saved, new_game=not self._stored)
        except EasthavenError as error:
            self.save_error = str(error)
            return False
        self.save_error, self._stored = None, True
        return kept

    def _changed(self) -> None:
        self.dead_end = is_dead_end(self.game)
        self.save()

    def new_game(self, deal: DealLike | None = None, rules: RulesLike | None = None) -> str:
        """Start a deal, or a random one at this level. The rules stay unless others are given."""
        start = _random_deal(self.deal.level) if deal is None else Deal.of(deal, self._task.level)
        self._take_up(Saved(start.name, Rules.of(rules or self.game.rules)))
        self._stored = False
        kept = f" The last game is kept in {self.file.previous}." if self.save() else ""
        return f"Started {self.title}.{kept}"

    def play(self, move: str) -> str:
        if move.strip().lower() == "resign":
            raise EasthavenError("there is no need to resign: undo, restart or start a new game")
        try:
            self.game.play(move)
        except IllegalMoveError as error:  # The player knows the move, and needs only the reason.
            raise IllegalMoveError(str(error).partition(": ")[2]) from error
        self.undone = self.undone[1:] if self.undone[:1] == [self.last_move] else []
        self._changed()
        return ""

    def undo(self) -> str:
        self.undone.insert(0, self.game.undo())
        self._changed()
        return f"Took back {self.undone[0]}."

    def redo(self) -> str:
        if not self.undone:
            raise EasthavenError("there is no move to redo")
        self.game.play(self.undone.pop(0))
        self._changed()
        return f"Played {self.last_move} again."

    def restart(self) -> str:
        """Undo everything, so that redo can still bring the game back."""
        self.undone[:0] = self.game.moves
        self.game = Game(self.deal, self.game.rules)
        self._changed()
        return "Back at the start; redo replays your moves."

    def hint(self) -> str:
        """The agent's move, under its task's ban on repeats, so that hints go in no circles."""
        if self.game.won:
            raise EasthavenError("the game is won")
        reveal, repeats = self._task.reveal, self._task.allow_repeats
        game = self.game if repeats else self._without_loops()
        if game.over:
            raise EasthavenError("no move leads to a new position")
        if has_memory(self._policy):  # It follows the game from the start, as undos have left it.
            begin_games(self._policy, 1)
            earlier = Game(self.deal, game.rules, allow_repeats=repeats)
            for move in game.moves:
                _show(self._policy, earlier, reveal)
                earlier.play(move)
        move = ask(self._policy, game, reveal)
        if move == "resign":
            raise EasthavenError(f"{self.agent} sees no way forward from here")
        return move

    def _without_loops(self) -> Game:
        """The game under the environment's ban on repeats, less any moves that went in a circle."""
        game = Game(self.deal, self.game.rules, allow_repeats=False)
        played = Game(self.deal, self.game.rules)
        for move in self.game.moves:
            played.play(move)
            try:
                game.play(move)
            except IllegalMoveError:
                while _key(game) != _key(played):
                    game.undo()
        return game
