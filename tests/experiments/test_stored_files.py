"""What the commands write they can read; what they read they check; a refusal changes nothing."""

import json
import os
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import easthaven_agents
from easthaven_env import EasthavenError, Game, evaluate, load_reports, parse_deals, save_reports
from easthaven_env._util.files import write_atomically
from easthaven_env.evaluation import report_formats
from easthaven_env.game import replay as lines
from easthaven_env.game import verdicts
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.solver import Limits, load_solutions, solve_to_file
from easthaven_experiments.play.recordings import read_games
from easthaven_experiments.play.saves import Saved, SaveFile
from helpers import ROOT, WINNING_DEAL, WINNING_LINE, WON
from runs_helpers import files_in

QUICK = Limits(nodes=5000)


@pytest.fixture(scope="module")
def report():
    return evaluate(easthaven_agents.load("greedy"), "0-5")


@pytest.mark.parametrize("rules", ["standard", "strict", "kings"])
def test_a_replay_allows_just_what_a_game_allows(rules):
    game, rng = Game(4, rules), random.Random(0)
    while game.legal_moves() and len(game.moves) < 40:
        for move in [*game.legal_moves(), "resign", "deal", *rng.sample(MOVE_NAMES, 3)]:
            line = " ".join([*game.moves, move])
            try:
                lines.replay_lines([4], game.rules, [line.lower() if move == "deal" else line])
            except lines.BadLineError as error:
                assert move not in game.legal_moves() and f"move {len(game.moves) + 1} " in str(
                    error
                )
            else:
                assert move in game.legal_moves()
        game.play(rng.choice(game.legal_moves()))
    with pytest.raises(lines.BadLineError, match="move 2 "):
        lines.replay_lines(parse_deals([WON]), game.rules, ["resign resign"])


@pytest.mark.parametrize("name", ["r.json", "r.csv"])
def test_a_report_must_have_played_what_it_claims(report, tmp_path, name):
    won = next(row for row in report.rows if row.won)
    lost = next(row for row in report.rows if not row.won)
    forgeries = {
        "not the 52 that its row claims": replace(lost, won=True, foundation_cards=52),
        "leave 51 cards": replace(won, moves=won.moves[:-1]),
        "leave 0 cards": replace(won, moves=()),
        "of deal 77, .* is not legal": replace(won, deal=77),
    }
    for cause, row in forgeries.items():
        honest = next(other for other in report.rows if other.deal != row.deal)
        replace(report, rows=(honest, row)).save(tmp_path / name)
        with pytest.raises(EasthavenError, match=f"{'line 3: .*' * ('csv' in name)}{cause}"):
            load_reports(tmp_path / name)


def test_a_report_of_results_alone_loads_but_shows_no_game(report, run):
    bare = replace(report, rows=tuple(replace(row, moves=()) for row in report.rows))
    bare.save("r.json")
    assert load_reports("r.json") == [bare]
    assert "holds no moves" in run("replay", "r.json", "--deal", 0, fails=True)


def test_a_csv_report_reads_back_with_its_settings_and_namesakes(report, tmp_path):
    report = replace(report, seconds=0.0)
    odd = replace(report, name="'=é;\n,", reveal=True, allow_repeats=True, max_episode_steps=900)
    for reports in ([report], [report, report, odd]):
        save_reports(tmp_path / "r.csv", reports)
        assert load_reports(tmp_path / "r.csv") == reports


def test_a_spreadsheets_changes_to_a_csv_report(report, tmp_path):
    report.save(path := tmp_path / "r.csv")
    text = path.read_text()
    path.write_text("Läufe\n" + text.replace("True", "WAHR").replace(",", ";"), "cp1252")
    assert load_reports(path)[0].rows == report.rows
    path.write_text(text + "Total,,,,3,200\n")
    with pytest.raises(EasthavenError, match="line 8: the row that starts with 'Total' is not a"):
        load_reports(path)


@pytest.mark.parametrize("version", [0, None, "1", 1.5])
def test_only_a_later_version_asks_for_an_upgrade(report, tmp_path, version):
    report.save(path := tmp_path / "r.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": version}))
    with pytest.raises(EasthavenError, match="no release writes that"):
        load_reports(path)


def test_a_report_too_large_to_read_is_refused_before_it_is_played(report, run, monkeypatch):
    words = "evaluate", "random", "greedy", "--deals", "0-5", "--out", "r.csv"
    monkeypatch.setattr(report_formats, "MAX_GAMES", 11)
    assert "one file can hold" in run(*words, fails=True)
    monkeypatch.setattr(report_formats, "MAX_RESULT_BYTES", 1000)
    with pytest.raises(EasthavenError, match="limit"):
        report.save("r.json")
    assert not os.listdir()


@pytest.mark.parametrize("name", ["new.json", "new.csv", "new"])
def test_solutions_and_saves_are_read_whatever_their_name(run, name):
    run("solve", WINNING_DEAL, "--out", name)
    assert "Won in" in run("replay", name)
    os.remove(name)
    SaveFile(name).write(Saved(7, Game().rules, ("AH>F",)))
    assert "last move: AH>F" in run("replay", name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"moves": " ".join(WINNING_LINE[:-1])}, "do not win"),
        ({"moves": ""}, "do not win"),
        ({"moves": "KS>F"}, "move 1 of deal 25, KS>F, is not legal"),
        ({"verdict": "unwinnable"}, "cannot have moves"),
        ({"deal": 0, "verdict": "unwinnable", "moves": ""}, "another verdict"),
        ({"seconds": 10**400}, "seconds"),
        ({"seconds": float("nan")}, "seconds"),
    ],
)
def test_a_solution_is_replayed_and_refused_with_its_line(run, tmp_path, change, cause):
    solve_to_file(path := tmp_path / "s.jsonl", [0, WINNING_DEAL], "standard", QUICK)
    *kept, last = path.read_text().splitlines()
    path.write_text(damaged := "\n".join([*kept, json.dumps(json.loads(last) | change), "{"]))
    for words in (["solve", "--deals", "0-30", "--nodes", 5000, "--out"], ["replay"]):
        assert re.search(f"line 3, is damaged: .*{cause}", run(*words, path, fails=True))
    assert path.read_text() == damaged


def test_solutions_resume_from_an_empty_or_edited_file(tmp_path):
    (path := tmp_path / "s.jsonl").touch()
    solve_to_file(path, "0-1", "standard", QUICK)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n\r\n").strip())
    assert len(load_solutions(path)) == 2
    solve_to_file(path, "0-2", "standard", QUICK)
    assert [solution.deal for solution in load_solutions(path)] == [0, 1, 2]


ODD_VALUES = [None, True, -1, 1.5, 10**400, float("inf"), "", "x", "\ud800", [], [[]], {}, {"": 1}]


def oddities(data):
    """Copies of JSON data with one value, at any depth, replaced or removed."""
    yield from ODD_VALUES
    if isinstance(data, list) and data:
        yield from ([odd, *data[1:]] for odd in oddities(data[0]))
    for key, value in data.items() if isinstance(data, dict) else ():
        yield {other: data[other] for other in data if other != key}
        yield from (data | {key: odd} for odd in oddities(value))


@pytest.mark.parametrize("name", ["report.json", "save.json", "lines.jsonl", "report.csv"])
def test_no_damage_to_a_stored_file_ends_in_a_traceback(report, tmp_path, name):
    path = tmp_path / name
    if name == "save.json":
        SaveFile(path).write(Saved(7, Game().rules, ("AH>F",), ("deal",)))
    elif name == "lines.jsonl":
        solve_to_file(path, WINNING_DEAL, "standard", QUICK)
    else:
        replace(report, rows=report.rows[:1]).save(path)
    text, rng = path.read_text(), random.Random(0)
    cuts = [rng.randrange(len(text)) for _ in range(100)]
    texts = [
        text[:at] + rng.choice(',"\n\0-9é') + text[at + rng.choice([0, 1, 9999]) :] for at in cuts
    ]
    if name == "lines.jsonl":
        head, line = text.splitlines()
        texts += [f"{json.dumps(odd)}\n{line}\n" for odd in oddities(json.loads(head))]
        texts += [f"{head}\n{json.dumps(odd)}\n" for odd in oddities(json.loads(line))]
    elif name != "report.csv":
        texts += map(json.dumps, oddities(json.loads(text)))
    refusals = 0
    for damaged in texts:
        path.write_text(damaged, "utf-8")
        try:
            read_games(path)
        except EasthavenError as error:
            assert name in str(error) and len(str(error)) < 400
            refusals += 1
    assert 30 < refusals < len(texts)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("solve --deals 0-3 --out new/s.jsonl --jobs 0", "jobs"),
        ("solve --deals 0-3 --out new/s.jsonl --ray nowhere", "not a Ray address"),
        ("solve --deals 0-3 --out cut.jsonl --nodes 5000 --jobs 2 --ray auto", "not both"),
        ("solve mine.txt --out s.jsonl", "mine.txt: 45 cards of the position are unknown"),
        ("solve --deals listed.txt", "listed.txt: 45 cards"),
        ("solve validation", "write --deals validation"),
        ("solve pysol:ms1-5", "write --deals pysol:ms1-5"),
        ("solve --deals train", "use validation"),
        ("solve 1 --out .", "is a folder"),
        ("play --text --save s.json --deal mine.txt", "mine.txt: 45 cards"),
        ("play --text --save s.json --rules=", "rules preset"),
        ("watch greedy --deal mine.txt --gif g.gif", "mine.txt: 45 cards"),
        ("evaluate greedy --deals 1-2,000 --out r.json", "one number or two"),
        ("evaluate greedy --deals train --out r.json", "use validation"),
        ("replay cut.jsonl --seconds 5 --gif g.gif", "leave out --seconds"),
        ("dataset cut.jsonl d.jsonl --seed 3", "holds finished games"),
        ("evaluate greedy greedy --out r.json", "greedy is given more than once"),
        ("evaluate greedy --reveal --no-reveal --out r.json", "--reveal is given more than once"),
        ("train --steps 9 --set steps=8 --out run", "steps is given as 9 and as 8"),
        ("replay cut.jsonl --rules= --gif g.gif", "rules preset"),
    ],
)
def test_a_refused_command_names_the_cause_and_changes_no_file(run, tmp_path, words, cause):
    (tmp_path / "mine.txt").write_text(str(Game(1)))
    (tmp_path / "listed.txt").write_text(str(Game(1)).replace("\n", " / "))
    solve_to_file("cut.jsonl", 0, "standard", QUICK)
    with open("cut.jsonl", "a") as file:
        file.write('{"deal": 1, ')
    before = files_in(tmp_path)
    assert cause in run(*words.split(), fails=True)
    assert files_in(tmp_path) == before


def test_a_range_of_one_deal_is_a_deal(run):
    assert run("solve", "7-7") == run("solve", "7")


def test_writing_goes_through_a_link_and_never_replaces_a_device(tmp_path):
    (tmp_path / "link").symlink_to(target := tmp_path / ("n" * 250))
    write_atomically(tmp_path / "link", "new")
    assert target.read_text() == "new" and (tmp_path / "link").is_symlink()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(EasthavenError, match="not an ordinary file"):
        write_atomically(tmp_path / "pipe", "new")


def test_the_winnability_study_makes_the_shipped_verdicts_again(tmp_path, monkeypatch):
    from tools import winnability

    part, shipped = "level3:validation", verdicts.verdicts("validation", 3)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(verdicts, "_PATH", Path(shutil.copy(verdicts._PATH, tmp_path)))
    deals, *how = winnability.SETTINGS[part]
    monkeypatch.setitem(winnability.SETTINGS, part, (deals.replace("2000", "60"), *how))
    try:
        winnability.PARTS[part](1)
        assert verdicts.verdicts("validation", 3) == shipped[:60]
    finally:
        verdicts.verdicts.cache_clear()


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("review run/checkpoint.npz", "a checkpoint"),
        ("replay run", "a folder"),
        ("evaluate report.json", "a report"),
        ("evaluate report.csv", "a report"),
        ("watch solutions.jsonl", "a solver's results"),
        ("evaluate greedy --deals report.json", "a report"),
        ("hint save.json", "a saved game"),
        ("solve value.npz", "a checkpoint"),
        ("compare solutions.jsonl", "a solver's results"),
        ("compare run/settings.json", "a run's settings"),
        ("solve 7 --out report.json", "a report"),
    ],
)
def test_a_file_of_another_kind_is_called_what_it_is(run, tmp_path, command, kind):
    shutil.copytree(ROOT / "tests/releases/0.2.0", tmp_path, dirs_exist_ok=True)
    assert f" is {kind}" in run(*command.split(), fails=True)
