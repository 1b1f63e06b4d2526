"""`easthaven replay` and `easthaven watch`."""

import json

import numpy as np
import pexpect
import pytest
from PIL import Image

import easthaven_agents
from easthaven_env import Game, evaluate, save_reports
from easthaven_env.game.position_text import format_position
from easthaven_env.rendering.picture import draw_table
from easthaven_env.solver import Limits, solve_to_file
from easthaven_experiments.play.saves import Saved, SaveFile
from tabletop import COMMAND, PATIENCE, STUCK, TWO_FROM_A_WIN

NEARLY_WON = format_position(TWO_FROM_A_WIN, " / ")
ODD_NAME = "=[bold]rival"


@pytest.fixture(scope="module")
def reports():
    return [
        evaluate(easthaven_agents.load(agent), "2-3 pysol:2", "kings", name=name)
        for agent, name in (("greedy", "greedy"), ("random", ODD_NAME))
    ]


def moves_shown(output):
    return tuple(line[11:] for line in output.splitlines() if line.startswith("last move: "))


@pytest.mark.parametrize("name", ["report.json", "report.csv"])
def test_any_game_of_a_report(run, reports, name):
    save_reports(name, reports)
    output = run("replay", name, "--agent", ODD_NAME, "--deal", "pysol:2")
    assert moves_shown(output) == reports[1].rows[2].moves
    assert output.startswith(f"{ODD_NAME}, deal pysol:2, kings")
    assert "choose with --deal (2, 3, pysol:2)" in run(
        "replay", name, "--agent", "greedy", fails=True
    )
    assert "choose with --agent (greedy, " in run("replay", name, "--deal", "2", fails=True)
    assert "no game fits --deal 9" in run("replay", name, "--deal", "9", fails=True)
    assert "it has kings" in run("replay", name, "--rules", "strict", fails=True)


def test_a_csv_report_saved_again_by_a_spreadsheet(run, reports, tmp_path):
    save_reports("report.csv", reports[:1])
    text = (tmp_path / "report.csv").read_text()
    (tmp_path / "report.csv").write_text("Results\n" + text.replace(",", ";") + ";;\n", "utf-16")
    assert moves_shown(run("replay", "report.csv", "--deal", "3")) == reports[0].rows[1].moves
    (tmp_path / "report.csv").write_text(text.replace("\n1,", "\n2,"))
    assert "line 2: the row has easthaven-report version" in run("replay", "report.csv", fails=True)


def test_a_report_with_an_impossible_move_is_refused(run, reports, tmp_path):
    save_reports("report.json", reports[:1])
    data = json.loads((tmp_path / "report.json").read_text())
    data["reports"][0]["rows"][0]["moves"] = "deal KS>F"
    (tmp_path / "report.json").write_text(json.dumps(data))
    assert "move 2 of deal 2" in run("replay", "report.json", "--deal", "2", fails=True)


@pytest.mark.parametrize("name", ["moves.txt", "moves.csv"])
def test_typed_moves(run, tmp_path, name):
    (tmp_path / name).write_text("My game\n1. ah to f, Q♦ > 4\n2. deal\n", "utf-8")
    output = run("replay", name, "--deal", "7")
    assert moves_shown(output) == ("AH>F", "QD>4", "deal")
    assert output.endswith("Stopped after 3 moves, with 1 of 52 cards on the foundations.\n")
    assert "say with --deal" in run("replay", name, fails=True)
    assert "line 2: AH>F is not legal: AH " in run("replay", name, "--deal", "8", fails=True)


def test_a_saved_game(run, tmp_path):
    SaveFile(tmp_path / "save.json").write(Saved(7, Game().rules, ("AH>F",), ("deal",)))
    assert moves_shown(run("replay", "save.json")) == ("AH>F",)


def test_a_deal_solved_on_the_spot(run):
    assert "Won in" in run("replay", "--deal", "0", "--seconds", "600").splitlines()[-1]
    stuck = format_position(STUCK, " / ")
    assert "is unwinnable" in run("replay", "--deal", stuck, "--rules", "strict", fails=True)


def test_a_line_from_a_solvers_results(run):
    solved = solve_to_file("lines.jsonl", ["pysol:1", NEARLY_WON], "kings", Limits(nodes=20))
    assert moves_shown(run("replay", "lines.jsonl", "--deal", NEARLY_WON)) == tuple(solved[1].moves)
    assert "undecided" in run("replay", "lines.jsonl", "--deal", "pysol:1", fails=True)


def test_watching_shows_the_game_that_evaluation_scores(run, reports):
    output = run("watch", "greedy", "--deal", "3", "--rules", "kings", "--reveal")
    assert moves_shown(output) == reports[0].rows[1].moves
    assert "to come:" in output


def unmasked(observations, masks):
    return masks.argmin(axis=1)


def test_watching_stops_an_agent_that_ignores_its_mask(run):
    assert "mask does not allow" in run("watch", "test_replay:unmasked", fails=True)


def test_a_gif_has_a_frame_for_each_position(run, tmp_path):
    options = ("watch", "greedy", "--deal", NEARLY_WON, "--gif", "win.gif", "--delay", "0.2")
    assert run(*options).startswith("Won in 2 moves. Wrote win.gif")
    game = Game(TWO_FROM_A_WIN)
    game.play("KS>F")
    game.play("KH>F")
    with Image.open(tmp_path / "win.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (3, 200)
        gif.seek(2)
        wanted = np.array(draw_table(game.position()).resize(gif.size), int)
        assert np.abs(np.array(gif.convert("RGB")) - wanted).mean() < 8
    assert "--overwrite" in run(*options, fails=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("replay", "give a file"),
        ("replay absent.json", "cannot read absent.json"),
        ("replay --deal 1 --agent greedy", "use watch"),
        ("watch greedy --deal 1-5", "one deal is needed"),
        ("watch greedy --delay nan", "--delay must be"),
        ("watch greedy --gif game.png", "must end in .gif"),
        ("watch greedy --gif game.gif --window", "not both"),
    ],
)
def test_mistakes_get_one_line(run, words, message):
    assert message in run(*words.split(), fails=True)


def test_a_real_terminal_is_redrawn_in_colour(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    words = [*COMMAND[1:], "watch", "greedy", "--deal", NEARLY_WON, "--delay", "0.01"]
    with pexpect.spawn(COMMAND[0], words, timeout=PATIENCE, encoding="utf-8") as terminal:
        output = terminal.read()
    assert output.count("\x1b[2J") == 3 and "\x1b[31mKH" in output and "Won in 2 moves" in output
