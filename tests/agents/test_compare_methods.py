import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from easthaven_agents import compare_methods, load, review
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.training.folder import HELD_OUT
from easthaven_env import EasthavenError, evaluate, save_reports

RELEASE = Path(__file__).parent.parent / "releases" / "0.1.0"
DEALS = "2000000-2000039"


def write_runs(folder, seeds=(0, 1, 2), noise=0.02, done=1000, **settings):
    """Run folders that hold the shipped weights, each shaken by its seed."""
    shipped = Checkpoint.load(SHIPPED / "network.npz")
    for seed in seeds:
        rng = np.random.default_rng(seed)
        arrays = {
            name: array + rng.normal(0, noise, array.shape).astype(np.float32)
            for name, array in shipped.arrays.items()
        }
        rows = [{"steps": done * n // 4, "games": 10, "wins": n + seed % 3} for n in range(1, 5)]
        usual = {"steps": 1000, "seed": seed, "rules": "standard"}
        header = {"network": "cards", "settings": usual | settings}
        header |= {
            "steps": done,
            "seconds": 1.0,
            "metrics": rows,
        }
        header["held_out"] = [dict.fromkeys(HELD_OUT, 0) | row for row in rows[1::2]]
        Checkpoint(header, arrays).save(Path(folder, f"seed-{seed}", "checkpoint.npz"))


def sampled(seed, deals=DEALS, **options):
    return evaluate(load("network", seed, sample=True), deals, **options)


def test_folders_of_seeds_give_rates_means_differences_and_a_plot(run, tmp_path):
    write_runs("good", seeds=(2, 10, 1))
    write_runs("_bad $x^$", noise=3)
    words = "compare", "_bad $x^$", "good", "--deals", DEALS
    found = json.loads(run(*words, "--json", "--plot", "curves.svg"))
    good, (difference,) = found["methods"][1], found["differences"]
    names = [str(Path("good", f"seed-{seed}")) for seed in (1, 2, 10)]
    rates = [evaluate(load(name), DEALS).win_rate for name in names]
    assert [(s["name"], s["win_rate"]) for s in good["seeds"]] == [*zip(names, rates, strict=True)]
    assert good["interval"][0] < good["win_rate"] == pytest.approx(np.mean(rates))
    assert difference["first"] == "good" and difference["different"]
    assert difference["difference"] == pytest.approx(
        good["win_rate"] - found["methods"][0]["win_rate"]
    )
    picture = (tmp_path / "curves.svg").read_text()
    assert "_bad $x^$" in picture and "Held-out deals" in picture
    assert "--overwrite" in run(*words, "--plot", "curves.svg", fails=True)


def test_saved_reports_give_what_the_reports_do_in_any_order_of_deals(run):
    reports = [sampled(seed) for seed in range(3)]
    save_reports("one.json", reports)
    for seed, report in enumerate(reports):
        replace(report, rows=report.rows[:: (-1) ** seed]).save(f"each/{seed}.json")
    result = compare_methods({"live": reports, "file": "one.json", "folder": Path("each")})
    assert len({(m.win_rate, m.interval) for m in result.methods}) == 1
    assert [(d.difference, d.p_value) for d in result.differences] == [(0, 1)] * 3
    assert result.methods[0].seeds[0].interval == reports[0].interval
    assert "no difference shown" in run("compare", "one.json", "each")
    run("compare", "each", "--plot", "c.svg")
    assert "each seed" in Path("c.svg").read_text()


def test_one_seed_and_unfinished_runs_are_pointed_out(run):
    write_runs("one", seeds=[0], noise=3)
    write_runs("some", seeds=[0, 1])
    write_runs("some", seeds=[2], done=400)
    write_runs("some", seeds=[3], done=0)
    result = compare_methods(["one", "some"], deals=DEALS)
    (difference,) = result.differences
    assert difference.interval[0] > 0 and difference.p_value is None and not difference.different
    assert len(result.methods[1].seeds) == 3
    for text in (str(result), run("compare", "one", "some", "--deals", DEALS)):
        assert "one has only one seed" in text and "one seed cannot tell" in text
        assert "seed-2 is unfinished, at 40%" in text and "seed-3 is unfinished" in text


def test_luck_adjusts_every_seed_as_a_review_does(run):
    reports = [sampled(seed, "0-2") for seed in range(2)]
    save_reports("a.json", reports)
    found = json.loads(run("compare", "a.json", "--luck", "--json"))
    rates = [seed["win_rate"] for seed in found["methods"][0]["seeds"]]
    assert rates == pytest.approx([review(r, mistakes=False).win_rate for r in reports])
    assert found["luck"] and rates != [report.win_rate for report in reports]


def test_each_seed_may_start_from_weights_of_its_own(tmp_path):
    for seed in range(2):
        write_runs(tmp_path, seeds=[seed], start=f"earlier/seed-{seed}")
    assert len(compare_methods([tmp_path], deals="0-1").methods[0].seeds) == 2
    write_runs(tmp_path, seeds=[2])
    with pytest.raises(EasthavenError, match="differ in start"):
        compare_methods([tmp_path], deals="0-1")


def trained(folder, seed, name, **options):
    write_runs(folder, seeds=[seed], noise=3)
    return evaluate(load(folder / f"seed-{seed}", **options), DEALS, name=name)


def test_what_a_report_is_comes_from_what_it_records(tmp_path):
    greedy, mine = evaluate(load("greedy"), DEALS, name="mine"), trained(tmp_path, 0, "greedy")

    def p_value(method):
        return compare_methods({"a": method, "b": greedy}).differences[0].p_value

    assert p_value(evaluate(load("random"), DEALS)) < 0.05
    assert p_value([mine, trained(tmp_path, 1, "greedy")]) is not None
    for name in "greedy", "ppo":
        assert p_value(replace(mine, name=name)) is None
        assert p_value(replace(mine, name=name, made_by=None)) is None
    # Neither copies nor other samples of the same weights are more seeds.
    assert p_value([replace(mine, made_by=None)] * 3) is None
    assert p_value([mine, trained(tmp_path, 0, "greedy", sample=True)]) is None


def test_runs_play_their_own_task_unless_another_is_named(run):
    write_runs("own", seeds=[0], rules="kings", level=2, reveal=True, allow_repeats=True)
    write_runs("plain", seeds=[0])

    def cards(*methods, **named):
        result = compare_methods(methods, deals=DEALS, **named)
        return result.methods[0].seeds[0].foundation_cards

    agent, named = load("own/seed-0"), {"level": 3, "reveal": True, "allow_repeats": False}
    own = evaluate(agent, f"level2:{DEALS}", "kings", reveal=True, allow_repeats=True)
    assert cards("own", "greedy") == cards("own", own) == own.foundation_cards
    other = evaluate(agent, DEALS, "strict", **named).foundation_cards
    assert cards("own", "plain", rules="strict", **named) == other != own.foundation_cards
    tables = compare_methods(["own", "greedy"], deals=DEALS).tables()
    played = "level2:validation[:40], kings rules, cards revealed, repeats allowed"
    assert [table.title.endswith(played) for table in tables] == [True] * 3
    words = ["--rules=kings", "--level=3", "--reveal", "--no-allow-repeats"]
    for left_out in words:
        rest = [word for word in words if word != left_out]
        assert "say which all should play" in run("compare", "own", "plain", *rest, fails=True)
    shown = run("compare", "own", "plain", *words, "--deals", DEALS)
    assert (
        "level3:validation[:40], kings rules, cards revealed\n" in shown
        and "own was made for level=2" in shown
    )


def test_the_releases_run_folders_compare_and_plot(tmp_path):
    result = compare_methods([RELEASE / "run", RELEASE / "run-mlp", "greedy"], deals="0-3")
    assert result.methods[2].win_rate == evaluate(load("greedy"), "0-3").win_rate
    result.plot(tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def mixtures(tmp_path_factory):
    home = tmp_path_factory.mktemp("mixtures")
    write_runs(home / "runs")
    write_runs(home / "strict", rules="strict")
    write_runs(home / "two-methods", seeds=[0])
    write_runs(home / "two-methods", seeds=[1], gamma=0.5)
    write_runs(home / "twice", seeds=[0])
    shutil.copytree(home / "twice/seed-0", home / "twice/copy")
    write_runs(home / "damaged")
    (home / "damaged/seed-2/checkpoint.npz").write_bytes(b"PK")
    write_runs(home / "unbegun", done=0)
    for suffix in ("json", "csv"):
        sampled(0, "0-3").save(home / f"formats/a.{suffix}")
    (home / "empty").mkdir()
    sampled(0, "0-3").save(home / "a.json")
    sampled(0, "1-4").save(home / "other-deals.json")
    sampled(0, "0-3", rules="kings").save(home / "kings.json")
    sampled(0, "0-3", max_episode_steps=9).save(home / "short.json")
    return home


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("runs strict", "rules=strict; say which all should play"),
        ("a.json kings.json", "cannot mix rules"),
        ("runs kings.json", "rules=kings; say which all should play"),
        ("a.json --rules strict", "cannot mix rules"),
        ("runs a.json other-deals.json", "cannot mix sets of deals"),
        ("runs a.json --deals 0-9", "cannot mix sets of deals"),
        ("a.json short.json", "cannot mix step limits"),
        ("runs two-methods", "differ in gamma"),
        ("runs twice", "both have seed 0"),
        ("formats", "two formats"),
        ("runs damaged", "seed-2/checkpoint.npz is damaged"),
        ("runs unbegun", "no seed that has been trained"),
        ("runs empty", "no run folder and no report"),
        ("runs nowhere", "no folder or report"),
        ("runs runs", "two methods are named"),
        ("runs --deals 5", "at least two"),
        ("runs --jobs 0", "jobs"),
        ("runs --plot curves.gif", ".png"),
        ("runs --luck --deals benchmark-winnable", "outcome"),
    ],
)
def test_bad_requests_are_refused_before_any_game(run, mixtures, monkeypatch, words, cause):
    monkeypatch.chdir(mixtures)
    monkeypatch.setattr(
        "easthaven_agents.methods.evaluate", lambda *_, **__: pytest.fail("it played")
    )
    assert cause in run("compare", *words.split(), fails=True)


@pytest.mark.parametrize("methods", ["runs/a", [], [5], [[]], {"a": None}, [""]])
def test_bad_methods_are_named(methods):
    with pytest.raises(EasthavenError):
        compare_methods(methods)


def test_names_that_differ_in_more_than_a_seed_are_different_methods(tmp_path):
    names = "lr0.1", "lr0.3", "runs/a/seed-0", "runs/a/seed-1", "width_64", "width_128"
    names += "seed0_lr_1e-3", "seed1_lr_1e-3", "seed0_lr_1e-4", "chat:model-4", "chat:model-5"
    report = replace(sampled(0, "0-3"), made_by=None)
    save_reports(path := tmp_path / "mix.json", [replace(report, name=name) for name in names])
    found = compare_methods([path]).methods
    assert [len(method.seeds) for method in found] == [1, 1, 2, 1, 1, 2, 1, 1, 1]
    assert found[0].name.endswith("mix.json: lr0.1")
    for methods in {"one": path}, [[path]]:
        with pytest.raises(EasthavenError, match="not seeds of one method"):
            compare_methods(methods)
    for name in names[6:9]:  # One name inside, as a function's is.
        report.save(tmp_path / "files" / f"{name}.json")
    assert [len(m.seeds) for m in compare_methods([tmp_path / "files"]).methods] == [2, 1]


def test_compare_takes_every_agent_that_evaluate_does(run):
    Path("first_move.py").write_text("def play(obs, masks): return masks.argmax(axis=1)")
    shipped = Checkpoint.load(SHIPPED / "value.npz")
    Checkpoint(shipped.header, {n: 0.99 * a for n, a in shipped.arrays.items()}).save("value.npz")
    agents = "first_move:play", "expert,budget=0.001", "greedy", "value.npz,budget=0.001"
    found = json.loads(run("compare", *agents, "--deals", DEALS, "--json", "--plot", "scores.svg"))
    played = json.loads(run("evaluate", *agents, "--deals", DEALS, "--json"))["reports"]
    assert [m["win_rate"] for m in found["methods"]] == [report["win_rate"] for report in played]
    tested = {
        (d["first"], d["second"]): d["different"] for d in found["differences"] if d["p_value"]
    }
    assert tested[agents[1], agents[0]] and len(tested) == 3  # Trained weights are one seed.
    assert "first_move:play" in Path("scores.svg").read_text()
    assert "value.npz" in run("compare", "value.npz", "--deals", "0-1")


def test_a_method_is_tested_against_a_fixed_agent(tmp_path):
    write_runs(tmp_path, noise=3)
    (difference,) = compare_methods([tmp_path, "planner"], deals="validation[:60]").differences
    assert difference.different and difference.difference > 0.3
