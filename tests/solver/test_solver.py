import json
import signal
import subprocess
from collections import Counter

import gymnasium as gym
import pytest

from easthaven_env import (
    PRESETS,
    EasthavenError,
    Game,
    evaluate,
    parse_deals,
    solve,
    text_to_action,
)
from easthaven_env._util.files import exclusively
from easthaven_env.game.deals import Deal
from easthaven_env.solver import Limits, load_solutions, solve_many, solve_to_file, solving
from helpers import ALL_RULES, ENV, WINNING_DEAL, WINNING_LINE, WON, referee_for
from referee import read_reference
from tabletop import COMMAND, PATIENCE, running, wait_for

HARD = 19  # Undecided after millions of positions.
QUICK = Limits(nodes=5000)


def replay_through_referee(solution):
    game = Game(solution.deal, solution.rules)
    referee = referee_for(game.position(reveal=True), solution.rules, allow_repeats=False)
    for move in solution.moves:
        referee.play(move)
    assert referee.won


@pytest.mark.parametrize("rules", PRESETS)
def test_no_contradiction_with_solvitaire(rules):
    agreed = 0
    for entry in (entries := read_reference(f"solvitaire_{rules}")):
        deal = f"pysol:{entry['number']}"
        for verdict in (
            solve(deal, rules, nodes=30_000).verdict,
            Deal.of(deal).verdict if rules == "standard" else None,
        ):
            assert {verdict, entry["verdict"]} != {"winnable", "unwinnable"}, deal
            agreed += verdict == entry["verdict"] != "unknown"
    assert agreed > 0.7 * len(entries)


@pytest.mark.parametrize("number", [56, 467, 486, 980])
def test_wins_that_klondikes_short_cuts_miss_play_in_the_default_env(number):
    solution = solve(f"pysol:{number}", nodes=2_000_000)
    replay_through_referee(solution)
    env = gym.make(ENV, on_illegal="raise")
    env.reset(options={"deal": solution.deal})
    *before, last = [env.step(text_to_action(move)) for move in solution.moves]
    assert last[2] and last[4]["is_success"]
    assert not any(step[2] or step[3] for step in before)


@pytest.mark.parametrize("rules", ALL_RULES, ids=[rules.name for rules in ALL_RULES])
def test_lines_win_under_every_mix_of_rules(rules):
    wins = [s for s in solve_many("0-11", rules, nodes=20_000) if s.verdict == "winnable"]
    assert len(wins) >= 3
    for solution in wins:
        replay_through_referee(solution)


def test_a_game_is_solved_where_it_stands_and_left_alone():
    game = Game(WINNING_DEAL)
    for move in WINNING_LINE[:30]:
        game.play(move)
    solution = solve(game)
    assert game.moves == WINNING_LINE[:30]
    for move in solution.moves:
        game.play(move)
    assert game.won
    assert (solve(WON).verdict, solve(WON).moves) == ("winnable", [])
    assert solve(Game(0, "kings"), nodes=10).rules == PRESETS["kings"]


@pytest.mark.parametrize(
    "limit", [{"nodes": 1}, {"seconds": 1e-9}, {"memory": 10**6}, {"memory": 10**7}]
)
def test_a_limit_gives_unknown(limit):
    solution = solve(HARD, **limit)
    assert (solution.verdict, solution.moves) == ("unknown", [])
    assert solution.nodes <= limit.get("memory", 10**4) / 16


def test_running_out_of_real_memory_gives_unknown(monkeypatch):
    empty = solving.np.empty

    def stingy(count, dtype=None):
        if isinstance(count, int) and count > 2**14:
            raise MemoryError
        return empty(count, dtype)

    monkeypatch.setattr(solving.np, "empty", stingy)
    assert solve(HARD, nodes=10**6).verdict == "unknown"


def test_a_node_limit_repeats_exactly():
    first, second = (
        [(s.verdict, s.nodes, s.moves) for s in solve_many("0-9", nodes=3000)] for _ in "ab"
    )
    assert first == second


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"seconds": 0}, "seconds"),
        ({"seconds": float("nan")}, "seconds"),
        ({"seconds": "2"}, "seconds"),
        ({"nodes": 1.5}, "nodes"),
        ({"memory": 5}, "memory"),
        ({"rules": "vegas"}, "vegas"),
        ({"deal": "0-9"}, "range"),
        ({"deal": Game(0).to_text(reveal=False)}, "unknown"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(EasthavenError, match=cause):
        solve(**{"deal": 0} | arguments)


def test_a_file_cut_anywhere_resumes_with_nothing_lost_or_done_twice(tmp_path):
    path = tmp_path / "lines.jsonl"
    whole = solve_to_file(path, "0-5", "standard", QUICK)
    lines = path.read_bytes().splitlines(keepends=True)
    kept = b"".join(lines[:4])
    path.write_bytes(kept + lines[4][:25])
    again = solve_to_file(path, "0-5", "standard", QUICK)
    assert path.read_bytes().startswith(kept)
    assert [s.deal for s in load_solutions(path)] == list(range(6))
    assert [s.moves for s in again] == [s.moves for s in whole]


def test_a_file_of_other_settings_or_in_use_or_of_another_kind_is_left_alone(tmp_path):
    path, other = tmp_path / "lines.jsonl", tmp_path / "notes.txt"
    solve_to_file(path, "0-1", "standard", QUICK)
    other.write_text("mine")
    before = path.read_bytes()
    with pytest.raises(EasthavenError, match="rules 'standard', not 'kings'"):
        solve_to_file(path, "0-3", "kings", QUICK)
    with exclusively(path), pytest.raises(EasthavenError, match="another run"):
        solve_to_file(path, "0-3", "standard", QUICK)
    with pytest.raises(EasthavenError, match="format"):
        solve_to_file(other, "0-3", "standard", QUICK)
    assert (path.read_bytes(), other.read_text()) == (before, "mine")


def test_a_version_1_file_opens(tmp_path):
    (path := tmp_path / "old.jsonl").write_text(
        '{"format": "easthaven-solutions", "version": 1, "rules": "kings", "seconds": 10.0, '
        '"nodes": null, "memory": 1000000000}\n'
        '{"deal": "pysol:1", "verdict": "unwinnable", "nodes": 9, "seconds": 0.1, "moves": ""}\n'
    )
    (solution,) = load_solutions(path)
    assert (solution.deal, solution.rules.name, solution.verdict) == (
        "pysol:1",
        "kings",
        "unwinnable",
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_command_stops_in_a_hard_deal_and_keeps_what_it_had(tmp_path, stop):
    path = tmp_path / "lines.jsonl"
    command = [*COMMAND, "solve", "--deals", f"1,2,{HARD}", "--seconds", "900", "--out", path]
    with running(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: path.exists() and path.read_text().count("\n") == 3, "two deals")
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode != 0
    assert [solution.deal for solution in load_solutions(path)] == [1, 2]


def test_the_command(run, tmp_path):
    assert run("solve", "pysol:56").startswith("winnable")
    (tmp_path / "mine.txt").write_text(Game("pysol:56").to_text())
    assert run("solve", "mine.txt") == run("solve", "pysol:56")
    summary = json.loads(run("solve", "--deals", "0-9", "--nodes", 2000, "--json"))
    assert summary["winnable"] + summary["unwinnable"] + summary["unknown"] == 10
    assert [row["deal"] for row in summary["solutions"]] == list(range(10))
    assert "either" in run("solve", fails=True)


def test_the_shipped_verdicts():
    verdicts = {deal: Deal.of(deal).verdict for deal in parse_deals("benchmark")}
    counts = Counter(verdicts.values())
    assert counts == {"winnable": 8277, "unwinnable": 1723}
    assert parse_deals("benchmark-winnable") == [d for d, v in verdicts.items() if v == "winnable"]
    for solution in solve_many(list(verdicts)[99::100], nodes=20_000):
        assert solution.verdict in ("unknown", verdicts[solution.deal])
    assert Deal.of("pysol:ms56").verdict == verdicts["pysol:56"] and Deal.of(56).verdict is None


@pytest.mark.parametrize("level", range(1, 6))
def test_the_shipped_verdicts_on_validation(level):
    deals = parse_deals(f"level{level}:validation")
    known = [deal for deal in deals if Deal.of(deal).verdict]
    assert known == deals[: 10_000 if level == 5 else 2000]
    lost = [deal for deal in known if Deal.of(deal).verdict == "unwinnable"]
    for solution in solve_many({*known[::200], *lost[:5]}, nodes=20_000):
        assert solution.verdict in ("unknown", Deal.of(solution.deal).verdict)


def test_evaluation_counts_wins_among_winnable_deals():
    import easthaven_agents

    greedy = easthaven_agents.load("greedy")
    report = evaluate(greedy, "pysol:1-100")
    winnable = set(parse_deals("benchmark-winnable")) & set(parse_deals("pysol:1-100"))
    assert report.among_winnable["games"] == len(winnable) < 100
    assert report.among_winnable["wins"] == report.wins > 0
    assert evaluate(greedy, "0-9").among_winnable is None
