"""Reports: their figures, comparisons and files."""

import csv
import json
from dataclasses import replace

import pytest

import easthaven_agents
from easthaven_agents import load
from easthaven_env import (
    EasthavenError,
    Report,
    Rules,
    compare,
    evaluate,
    load_reports,
    save_reports,
)
from easthaven_env.evaluation.intervals import paired_interval, wilson
from easthaven_env.evaluation.report import Row
from easthaven_env.game.deal_lists import read_deal_list
from helpers import ROOMY, ROOT

STORED = ROOT / "tests" / "data" / "report_v1.json"


def report_of(outcomes, name="agent"):
    """A report on deals 0, 1, ..., from text such as `WLL`."""
    won, lost = (True, 52, 90, False, 0, ()), (False, 4, 10, True, 2, ("deal", "AS>F"))
    rows = tuple(Row(i, *(won if letter == "W" else lost)) for i, letter in enumerate(outcomes))
    return Report(name, Rules(), False, False, 500, 0.5, rows)


def test_figures():
    report = report_of("WLLL")
    assert (report.games, report.wins, report.win_rate) == (4, 1, 0.25)
    assert (report.foundation_cards, report.steps) == (16, 30)
    assert (report.truncations, report.illegal_moves) == (3, 6)
    assert report.interval == wilson(1, 4)
    assert "1 of 4 won, 25.0%" in repr(report)


def test_a_comparison_pairs_games_by_deal():
    first, second = report_of("WWWWWLLL", "a"), report_of("WLLLLWLL", "b")
    result = compare(first, second)
    assert (result.first, result.only_first, result.only_second) == ("a", 4, 1)
    assert (result.difference, result.p_value) == pytest.approx((3 / 8, 12 / 32))
    assert result.interval == paired_interval(1, 4, 1, 2)
    assert str(result).startswith("a minus b: +37.5 points (95% interval -")
    assert compare(first, replace(second, rows=second.rows[::-1])) == result


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (report_of("WLL"), "same deals"),
        (replace(report_of("WL"), rules=Rules.of("kings")), "standard and kings"),
        ("greedy", "only reports"),
    ],
)
def test_what_cannot_be_compared(other, cause):
    with pytest.raises(EasthavenError, match=cause):
        compare(report_of("WL"), other)


def test_json_round_trip(tmp_path):
    deals, rules = [0, 2**64 - 1, "pysol:ms40000", ROOMY], Rules(kings_only=True)
    reports = [evaluate(easthaven_agents.load(name), deals, rules) for name in ("random", "greedy")]
    save_reports(path := tmp_path / "new folder" / "report.json", reports)
    assert load_reports(path) == reports
    (comparison,) = json.loads(path.read_text())["comparisons"]
    assert (comparison["first"], comparison["second"]) == ("greedy", "random")


def test_a_stored_version_1_report_loads_and_is_written_the_same(tmp_path):
    (report,) = load_reports(STORED)
    assert (report.name, report.rules.name, report.reveal) == ("dealer", "kings", True)
    assert report.rows[1] == Row("pysol:1", False, 0, 6, True, 1, ("deal",) * 5)
    report.save(tmp_path / "again.json")

    def read(path):
        return json.loads(path.read_text(), parse_float=lambda text: round(float(text), 9))

    assert read(tmp_path / "again.json") == read(STORED)


def test_csv_has_a_row_a_game_and_no_formulas(tmp_path):
    save_reports(tmp_path / "r.CSV", [report_of("WL", 'é, "b"'), report_of("LL", "=1+1")])
    with (tmp_path / "r.CSV").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["agent"] for row in rows] == ['é, "b"'] * 2 + ["'=1+1"] * 2
    assert [(row["deal"], row["won"]) for row in rows[:2]] == [("0", "True"), ("1", "False")]
    assert rows[1]["moves"] == "deal AS>F"


@pytest.mark.parametrize(
    ("name", "reports", "cause"),
    [
        ("report.txt", [report_of("W")], r"\.json or \.csv"),
        ("report.json", [], "one or more"),
        ("report.json", report_of("W"), "a list"),
        ("report.json", [report_of("W"), report_of("WL")], "same deals"),
        ("report.json/inside.json", [report_of("W")], "cannot write"),
    ],
)
def test_a_refused_save_leaves_the_old_file(tmp_path, name, reports, cause):
    (tmp_path / "report.json").write_text("old")
    with pytest.raises(EasthavenError, match=cause):
        save_reports(tmp_path / name, reports)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ("easthaven-report", "other", "format"),
        ("Easthaven-v0", "Easthaven-v9", "Easthaven-v9"),
        ('"comparisons": []\n}', "", "not JSON"),
        ('"reports": [', '"reports": [], "other": [', "lacks the games"),
        ('"rows": [', '"rows": [], "other": [', "at least one game"),
        ('"rows": [', '"rows": [7, ', "damaged"),
        ('"rows"', '"other"', "lacks the games"),
        ('"kings"', '"queens"', "queens"),
        ('"seconds": 0.25', '"seconds": NaN', "seconds"),
        ('"pysol:1"', "0", "deal 0 is listed twice"),
        ('"won": false', '"won": "no"', "won"),
        ('"won": false', '"won": true', "contradict"),
        ('"steps": 6,', '"steps": 2,', "contradict"),
        ("AS>F", "AS>9", "not a move"),
    ],
)
def test_damaged_files(tmp_path, old, new, cause):
    (path := tmp_path / "r.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(EasthavenError) as caught:
        load_reports(path)
    assert str(path) in str(caught.value) and cause in str(caught.value).replace(str(path), "")


def test_a_missing_file(tmp_path):
    with pytest.raises(EasthavenError, match="cannot read"):
        load_reports(tmp_path / "absent.json")


def test_the_summary_says_what_would_mislead():
    def masked(observations, masks):
        return masks.argmin(axis=1)

    assert repr(evaluate(masked, "0-1")).endswith(
        "1,000 illegal moves (masked or refused), 2 truncated"
    )
    greedy = easthaven_agents.load("greedy")
    assert repr(evaluate(greedy, 100)).endswith("on deal 100 alone, standard rules")
    assert repr(evaluate(greedy, "0-1", reveal=True)).endswith("rules, cards revealed")


def test_a_report_is_named_for_what_was_loaded():
    run = ROOT / "tests/releases/0.2.0/run"
    agents = easthaven_agents.load(run), easthaven_agents.load("network", sample=True)
    assert [evaluate(agent, 0).name for agent in agents] == [str(run), "network,sample=true"]


def test_one_deal_has_one_name_and_one_verdict():
    plain, aliased = (evaluate(load("greedy"), f"pysol:{ms}1-50") for ms in ("", "ms"))
    assert aliased.rows == plain.rows and aliased.among_winnable["games"] > 30
    assert evaluate(load("greedy"), "pysol:1-50", "kings").among_winnable is None


def test_a_csv_keeps_long_deals_from_a_spreadsheet_and_refuses_rounded_ones(tmp_path):
    report, path = evaluate(load("greedy"), [1234567890123456789, 7]), tmp_path / "r.csv"
    report.save(path)
    assert ",level5:1234567890123456789," in path.read_text()
    assert load_reports(path)[0].rows == report.rows
    assert read_deal_list(path) == [1234567890123456789, 7]
    path.write_text(path.read_text().replace("level5:1234567890123456789", "1234567890123450000"))
    for read in load_reports, read_deal_list:
        with pytest.raises(EasthavenError, match="rounded by a spreadsheet"):
            read(path)
