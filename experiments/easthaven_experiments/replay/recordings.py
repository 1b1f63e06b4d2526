"""Find one game in a file: a report, a solver's results, a saved game or a list of moves."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from easthaven_env import EasthavenError, Game, Rules, load_reports, report_files
from easthaven_env._plumbing.checks import brief
from easthaven_env._plumbing.files import check_format, read_bytes, read_json
from easthaven_env._plumbing.typed_text import decode, located
from easthaven_env.game.deals import Deal, parse_deal
from easthaven_env.game.move_lists import read_moves
from easthaven_env.solver import load_solutions, solve
from easthaven_experiments.play import saves
from easthaven_experiments.play.refusals import play_or_explain
from easthaven_experiments.play.sitting import deal_label

MAX_CSV_BYTES = 2**30
_CSV_COLUMNS = {"version", "agent", "rules", "deal", "moves"}


class Recording(NamedTuple):
    player: str
    deal: Deal
    rules: Rules
    moves: Sequence[str]
    verdict: str = "winnable"
    """A solver's, which explains a recording without moves."""


def from_solver(deal: Deal, rules: str, seconds: float) -> Recording:
    found = solve(deal, rules=rules, seconds=seconds)
    return _checked(Recording("solver", deal, found.rules, found.moves, found.verdict))


def from_file(path: Path, deal: Deal | None, agent: str | None, rules: str | None) -> Recording:
    """The one game in the file that fits the choices given."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        games = _json_games(path)
    elif suffix == ".jsonl":
        solutions = load_solutions(path)
        games = [Recording("solver", s.deal, s.rules, s.moves, s.verdict) for s in solutions]
    elif suffix != ".csv" or not (games := list(_csv_games(path))):
        return _typed_game(path, deal, rules or "standard")
    with located(str(path)):
        return _checked(_choose(games, deal, agent, rules))


def _json_games(path: Path) -> list[Recording]:
    data = read_json(path)
    if isinstance(data, dict) and data.get("format") == saves.FORMAT:
        saved = saves.from_data(data, path)
        return [Recording("saved game", saved.deal, saved.rules, saved.moves)]
    reports = load_reports(path)
    return [Recording(r.name, row.deal, r.rules, row.moves) for r in reports for row in r.rows]


def _csv_games(path: Path) -> Iterator[Recording]:
    """The games of a CSV report, also as a spreadsheet saves it. None if it is no report."""
    content = read_bytes(path, MAX_CSV_BYTES)
    with located(str(path)):
        text = decode(content)
        head = text[:1000]
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=head.count))
        header: list[str] = []
        try:
            for row in rows:
                cells = [cell.strip() for cell in row]
                if not header:
                    names = [cell.lower() for cell in cells]
                    header = names if {"deal", "moves"} <= set(names) else []
                elif any(cells):
                    with located(f"line {rows.line_num}"):
                        yield _csv_game(dict(zip(header, cells, strict=False)))
        except csv.Error as error:
            raise EasthavenError(f"line {rows.line_num}: {error}") from error
        if header and rows.line_num == 1:
            raise EasthavenError("the report holds no games")


def _csv_game(row: dict[str, str]) -> Recording:
    if lacking := _CSV_COLUMNS - row.keys():
        raise EasthavenError(f"the row lacks {', '.join(sorted(lacking))}")
    version = (
        report_files.VERSION if row["version"] == str(report_files.VERSION) else row["version"]
    )
    stamp = {"format": report_files.FORMAT, "version": version}
    check_format(stamp, report_files.FORMAT, report_files.VERSION, "the row")
    # The apostrophe keeps a spreadsheet from running a name as a formula.
    player = row["agent"].removeprefix("'")
    return Recording(player, parse_deal(row["deal"]), Rules.of(row["rules"]), row["moves"].split())


def _typed_game(path: Path, deal: Deal | None, rules: str) -> Recording:
    typed = read_moves(path)
    if deal is None:
        raise EasthavenError(f"{path} is a list of moves; say with --deal which deal they are for")
    game = Game(deal, rules)
    for line, move in typed:
        with located(f"{path}: line {line}: {move} is not legal"):
            play_or_explain(game, move)
    return Recording(path.name, deal, game.rules, game.moves)


def _choose(
    games: list[Recording], deal: Deal | None, agent: str | None, rules: str | None
) -> Recording:
    if not games:
        raise EasthavenError("it holds no games")
    choices = {"--agent": agent, "--rules": rules and Rules.of(rules).name, "--deal": deal}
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


def _checked(recording: Recording) -> Recording:
    """Play the game through first, so that a damaged one fails before anything is shown."""
    about = f"{deal_label(recording.deal)} under {recording.rules.name} rules"
    if recording.verdict == "unwinnable":
        raise EasthavenError(f"{about} is unwinnable, so there is no line to show")
    if recording.verdict != "winnable":
        raise EasthavenError(
            f"the solver left {about} undecided; solve it again with more --seconds"
        )
    game = Game(recording.deal, recording.rules)
    for number, move in enumerate(recording.moves, 1):
        with located(f"move {number} of {about}, {brief(move)}"):
            play_or_explain(game, move)
    return recording._replace(moves=game.moves)
