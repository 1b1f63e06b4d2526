import csv
import errno
import json
import os
import re
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


from easthaven_agents import load
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.training import run as runs
from easthaven_agents.training.seeds import resume_seeds
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.trainer import Trainer
from easthaven_env import EasthavenError, evaluate, parse_deals
from runs_helpers import SMALL, SMALL_WORDS, files_in, same_weights
from tabletop import COMMAND, PATIENCE, running, wait_for

RELEASE = Path(__file__).parent.parent / "releases" / "0.1.0"


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_page_lists_every_setting_with_its_default():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text("utf-8")
    table = page.split("\n## Settings")[1].split("\n## ")[0]
    defaults, listed = asdict(Settings(steps=1)), {"steps", "minutes", "seed"}
    for names, values in re.findall(r"^\| (`.*?) \| (.*?) \|", table, re.MULTILINE):
        names = names.replace("`", "").split(", ")
        listed.update(names)
        if not values.startswith("As in"):
            ours = [f"{v:g}" if isinstance(v, float) else str(v) for v in map(defaults.get, names)]
            assert values.replace("`", "").split(", ") == ours, names
    assert listed == defaults.keys()


def test_the_command_suggested_after_a_run_plays_its_own_game(run):
    game = "--rules", "kings", "--set", "reveal=true", "--set", "allow_repeats=true"
    printed = run("train", "--out", "my run", "--steps", 128, *game, *SMALL_WORDS)
    words = shlex.split(printed.partition("Next: easthaven")[2].replace("validation", "0-1"))
    (report,) = json.loads(run(*words, "--json"))["reports"]
    assert (report["rules"], report["reveal"], report["allow_repeats"]) == ("kings", True, True)


def test_a_run_repeats_exactly_and_fills_its_folder(run, tmp_path):
    threads = torch.get_num_threads()
    for name in "ab":
        printed = json.loads(
            run("train", "--out", name, "--steps", 1024, "--seed", 5, "--json", *SMALL_WORDS)
        )
    assert printed["steps"] == 1024 and torch.get_num_threads() == threads
    assert same_weights("a", "b") and same_weights("a/best.npz", "b/best.npz")
    record = json.loads((tmp_path / "a/settings.json").read_text())
    assert record["settings"]["seed"] == 5 and record["versions"]["torch"] == torch.__version__
    rows = read_rows("a/metrics.csv")
    assert [int(row["steps"]) for row in rows] == list(range(128, 1025, 128))
    assert (tmp_path / "a/curve.png").read_bytes().startswith(b"\x89PNG")
    assert (
        json.loads(run("evaluate", "a", "--deals", "0-9", "--json"))["reports"][0]["illegal_moves"]
        == 0
    )


def test_a_run_is_never_overwritten_unasked(run, tmp_path):
    words = "train", "--out", "a", "--steps", 128, *SMALL_WORDS
    run(*words)
    (tmp_path / "a/notes.txt").write_text("mine")
    before = (tmp_path / "a/checkpoint.npz").read_bytes()
    assert "--overwrite" in run(*words, "--seed", 1, fails=True)
    assert (tmp_path / "a/checkpoint.npz").read_bytes() == before
    run(*words, "--seed", 1, "--overwrite")
    assert Checkpoint.load(tmp_path / "a").header["settings"]["seed"] == 1
    assert (tmp_path / "a/notes.txt").read_text() == "mine"


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    trainer = runs.train(tmp_path, Settings(steps=128, **SMALL))
    before = {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    trainer.update()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(EasthavenError, match="No space left"):
        trainer.checkpoint().save(tmp_path / "checkpoint.npz")
    assert {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()} == before


def test_resuming_a_complete_run_says_so(run):
    assert "Trained" in run("train", "--out", "a", "--steps", 128, *SMALL_WORDS)
    assert "already complete" in run("train", "--out", "a", "--resume")
    assert "Trained" in run("train", "--out", "a", "--resume", "--steps", 1024)


def test_files_that_a_viewer_held_open_catch_up(tmp_path, monkeypatch, held_open):
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="is denied"):
        patch.setattr(os, "replace", held_open)
        runs.train(tmp_path, Settings(steps=256, **SMALL))
    runs.resume(tmp_path)
    assert [row["steps"] for row in read_rows(tmp_path / "metrics.csv")] == ["128", "256"]
    assert len(read_rows(tmp_path / "held_out.csv")) == 1 and (tmp_path / "curve.png").exists()


def test_seeds_that_started_from_the_agent_once_called_ppo_resume(tmp_path):
    stored = Trainer(Settings(steps=128, start="network", **SMALL)).checkpoint()
    stored.header["settings"]["start"] = "ppo"
    stored.save(tmp_path / "seed-0/checkpoint.npz")
    for folder in resume_seeds(tmp_path, "0-1"):
        assert Checkpoint.load(folder).header["held_out"][0]["wins"] > 20


def test_a_killed_run_resumes(tmp_path):
    command = [*COMMAND, "train", "--out", tmp_path, "--minutes", "30", *SMALL_WORDS]
    with running(command) as process:
        wait_for((tmp_path / "held_out.csv").exists, "the first checkpoint")
        with pytest.raises(EasthavenError, match="another run"):
            runs.resume(tmp_path)
        process.kill()
        process.wait(PATIENCE)
    assert process.returncode != 0
    steps = Checkpoint.load(tmp_path).header["steps"] + 128
    assert runs.resume(tmp_path, steps=steps).model.num_timesteps == steps


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--minutes", "nan"], "minutes"),
        (["--steps", "0"], "steps"),
        (["--rules", "vegas"], "vegas"),
        (["--set", "colour=red"], "unknown setting"),
        (["--set", "gamma=2"], "gamma"),
        (["--set", "batch_size=7"], "divide"),
        (["--set", "gamma"], "a name and a value"),
        (["--set", "seed=null"], "a name and a value"),
        (["--seed", "1", "--seeds", "0-1"], "not both"),
        (["--seeds", "0-1,1"], "listed twice"),
        (["--jobs", "2"], "--seeds"),
        (["--seeds", "0-1", "--jobs", "0"], "jobs"),
        (["--seeds", "0-1", "--ray", "local"], "Ray address"),
        (["--start", "nowhere"], "nowhere"),
        (["--start", "network", "--set", "network=mlp", "--seeds", "0-1"], "mlp"),
        (["--device", "cuda"], "cpu|CPU"),
        (["--device", "cuda:99", "--set", "network=torch"], "cuda:99"),
        (["--resume"], "--out"),
        (["--resume", "--out", "nowhere", "--set", "folder=3"], "unknown setting"),
        (["--resume", "--out", "nowhere"], "no checkpoint"),
    ],
)
def test_bad_settings_leave_no_folder(run, tmp_path, words, cause):
    assert re.search(cause, run("train", *words, fails=True))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--steps 100", "already trained"),
        ("--minutes 1e-9", "already trained"),
        ("--steps 0", "steps"),
        ("--steps 9999999 --seed 77", "resuming cannot change"),
        ("--steps 9999999 --device cuda:99", "cuda"),
        ("--overwrite", "--overwrite"),
    ],
)
def test_a_refused_resume_changes_no_file(run, tmp_path, words, cause):
    shutil.copytree(RELEASE / "run", "a")
    before = files_in(tmp_path)
    assert cause in run("train", "--out", "a", "--resume", *words.split(), fails=True)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    "damage", [{"steps": "many"}, {"seconds": None}, {"held_out": [{}]}, {"held_out": 3},
               {"held_out": [{"steps": 1, "games": 100, "wins": 0}]}, {"metrics": [[]]}], ids=str
)  # fmt: skip
def test_a_damaged_checkpoint_is_named(run, tmp_path, damage):
    whole = Checkpoint.load(RELEASE / "run")
    Checkpoint(whole.header | damage, whole.arrays).save("a/checkpoint.npz")
    before = files_in(tmp_path)
    words = "train", "--out", "a", "--resume", "--steps", whole.header["steps"] + 1
    assert "checkpoint.npz" in run(*words, fails=True)
    assert files_in(tmp_path) == before


def test_a_run_starts_from_weights_under_new_settings_and_is_scored_on_held_out_deals(run):
    shutil.copy(SHIPPED / "network.npz", "007")
    words = "--start", "007", "--rules", "strict", "--set", "learning_rate=0", "--steps", 128
    run("train", "--out", "a", *words, *SMALL_WORDS)
    os.remove("007")  # Resuming does not need it.
    printed = json.loads(run("train", "--out", "a", "--resume", "--steps", 256, "--json"))
    assert same_weights("a/best.npz", "a", SHIPPED / "network.npz")
    report = evaluate(load("network"), parse_deals("validation")[:100], "strict")
    assert printed["held_out"]["interval"] == list(report.interval)
    rows = [(int(row["steps"]), int(row["wins"])) for row in read_rows("a/held_out.csv")]
    assert rows == [(128, report.wins), (256, report.wins)]


def test_scoring_is_as_often_as_a_run_can_afford_and_changes_no_weight(tmp_path, monkeypatch):
    settings = Settings(steps=1280, start="network", learning_rate=0.0001, **SMALL)
    runs.train(tmp_path / "once", settings)
    assert len(read_rows(tmp_path / "once/held_out.csv")) == 1
    monkeypatch.setattr(runs, "_STEPS_A_GAME", 2.5)
    runs.train(tmp_path / "often", settings)
    assert same_weights(tmp_path / "once", tmp_path / "often")
    rows = read_rows(tmp_path / "often/held_out.csv")
    assert [(int(r["steps"]), int(r["games"])) for r in rows] == [
        (256 * n, 100) for n in range(1, 6)
    ]
    best = max(rows, key=lambda row: (int(row["wins"]), float(row["foundation_cards"])))
    assert Checkpoint.load(tmp_path / "often/best.npz").header["steps"] == int(best["steps"])


def test_training_meets_no_deal_that_people_evaluate_on_or_that_another_seed_meets():
    openings = []

    def note_openings(observations, masks):
        openings.extend(map(bytes, observations))
        return masks.argmax(axis=1)

    evaluate(note_openings, "validation, pysol:1-500, 0-999", max_episode_steps=1)
    for seed in (0, 1, 2_000_000):
        trainer = Trainer(Settings(steps=256, seed=seed, **SMALL))
        later = trainer.checkpoint()
        trainer.update()
        resumed = Trainer.restore(trainer.checkpoint(), trainer.settings)
        for each in (Trainer.restore(later, trainer.settings), resumed):
            openings.extend(bytes(row) for _ in range(10) for row in each.model.env.reset())
    assert len(set(openings)) == len(openings) == 11_500 + 3 * 2 * 10 * 16


def test_a_setting_that_is_given_twice_is_refused(run):
    words = "--set", "entropy=0.5", "--set", "Entropy=0.25"
    assert "entropy is given as" in run("train", *words, fails=True)


def test_every_seed_named_is_trained_and_none_is_left_behind(run):
    run("train", "--out", "a", "--seeds", "0", "--seeds", "2", "--steps", 128, *SMALL_WORDS)
    run("train", "--out", "a/seed-2", "--resume", "--steps", 256)
    printed = json.loads(run("train", "--out", "a", "--resume", "--json"))
    assert [seed["steps"] for seed in printed["seeds"]] == [256, 256] and "seed-2" in run.notes[0]
