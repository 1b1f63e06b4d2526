"""The games in a file: a report, a solver's results, a saved game or a list of moves."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from easthaven_env import EasthavenError, Game, Report, Rules, load_reports
from easthaven_env._util.checks import brief
from easthaven_env._util.files import read_json, read_start, stored_format
from easthaven_env.evaluation.report_formats import is_csv_report
from easthaven_env.game.deals import Deal, Name
from easthaven_env.game.move_lists import read_moves
from easthaven_env.game.typed_text import located
from easthaven_env.solver import load_solutions, solution_files, solve
from easthaven_experiments.play import saves

_FORMAT_BY_ENDING = {".json": "a report", ".jsonl": solution_files.FORMAT}


class Recording(NamedTuple):
    """A game whose moves have been checked against the rules. It may repeat positions."""

    player: str
    deal: Name
    rules: Rules
    moves: Sequence[str]
    verdict: str = "winnable"
    """A solver's, which explains a recording without moves."""
    report: Report | None = None
    """The report that it is a row of."""


def from_solver(deal: Deal, rules: str | None, seconds: float | None) -> Recording:
    found = solve(deal, rules, seconds)
    return _showable(Recording("solver", found.deal, found.rules, found.moves, found.verdict))


def from_file(path: Path, deal: Deal | None, agent: str | None, rules: str | None) -> Recording:
    """The one game in the file that fits the choices given."""
    games = read_games(path, deal, rules)
    with located(str(path)):
        return _showable(_choose(games, deal, agent, rules))


def read_games(path: Path, deal: Deal | None = None, rules: str | None = None) -> list[Recording]:
    """Every game in a file of any kind. `deal` and `rules` are for a list of moves."""
    if Path(path).is_dir() or stored_format(path) == "easthaven-checkpoint":
        what = "a folder" if Path(path).is_dir() else "a checkpoint"
        raise EasthavenError(
            f"{path} is {what}, which holds no games; play some with easthaven evaluate --out"
        )
    # By its content first, since `solve --out` and `play --save` take any name.
    kind = stored_format(path) or _FORMAT_BY_ENDING.get(path.suffix.lower())
    if kind == saves.FORMAT:
        saved = saves.from_data(read_json(path, saves.MAX_BYTES), path)
        return [Recording("saved game", saved.deal, saved.rules, saved.moves)]
    if kind == solution_files.FORMAT:
        solutions = load_solutions(path)
        return [Recording("solver", s.deal, s.rules, s.moves, s.verdict) for s in solutions]
    if kind or is_csv_report(read_start(path, 4096) or b""):
        return [
            Recording(report.name, row.deal, report.rules, row.moves, report=report)
            for report in load_reports(path)
            for row in report.rows
        ]
    return [_typed_game(path, deal, "standard" if rules is None else rules)]


def _typed_game(path: Path, deal: Deal | None, rules: str) -> Recording:
    typed = read_moves(path)
    if deal is None:
        raise EasthavenError(f"{path} is a list of moves; say with --deal which deal they are for")
    game = Game(deal, rules)
    for line, move in typed:
        with located(f"{path}: line {line}"):
            game.play(move)
    return Recording(path.name, deal.name, game.rules, game.moves)


def _name_in(games: list[Recording], deal: Deal, agent: str | None) -> Name:
    """A deal that names no level takes that of the agent's games, if they have only one."""
    levels = {Deal.of(game.deal).level for game in games if agent in (None, game.player)}
    return Deal.of(deal, levels.pop() if len(levels) == 1 else None).name


def _choose(
    games: list[Recording], deal: Deal | None, agent: str | None, rules: str | None
) -> Recording:
    if not games:
        raise EasthavenError("it holds no games")
    rules = None if rules is None else Rules.of(rules).name
    choices = {"--agent": agent, "--rules": rules, "--deal": deal and _name_in(games, deal, agent)}
    named = [((game.player, game.rules.name, game.deal), game) for game in games]
    wanted = []
    for index, (option, choice) in enumerate(choices.items()):
        offered = list(dict.fromkeys(names[index] for names, _ in named))
        listing = ", ".join(str(name)[:40] for name in offered[:5]) + ", ..." * (len(offered) > 5)
        if choice is None:
            wanted += [f"{option} ({listing})"] * (len(offered) > 1)
        elif choice in offered:
            named = [(names, game) for names, game in named if names[index] == choice]
        else:
            raise EasthavenError(f"no game fits {option} {brief(choice)}; it has {listing}")
    if len({(names, tuple(game.moves)) for names, game in named}) > 1:
        how = f"choose with {' and '.join(wanted)}" if wanted else "they share a name and a deal"
        raise EasthavenError(f"it holds {len(named):,} different games; {how}")
    return named[0][1]


def _showable(recording: Recording) -> Recording:
    about = f"{Deal.of(recording.deal)} under {recording.rules.name} rules"
    if recording.verdict == "unwinnable":
        raise EasthavenError(f"{about} is unwinnable, so there is no line to show")
    if recording.verdict != "winnable":
        raise EasthavenError(
            f"the solver left {about} undecided; solve it again with more --seconds"
        )
    if recording.report and not any(row.moves for row in recording.report.rows):
        raise EasthavenError(f"{recording.player}'s report holds no moves")
    return recording
