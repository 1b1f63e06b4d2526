"""Store what the installed release writes and offers, in a folder named after its version.

`make record-release` runs this. Arguments, if any, replace the reference's list of public modules.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
from sb3_contrib import MaskablePPO

import easthaven_agents
import easthaven_env as eh
from easthaven_agents.checkpoint import SHIPPED
from easthaven_agents.training.policy import CardPolicy
from easthaven_env.sb3 import EasthavenVecEnv
from easthaven_env.wrappers import DictMask
from offered import describe_commands, describe_names, documented_commands, public_modules
from traces import ENV, TRACES, choices, likeliest, trace

CHECKOUT = Path(eh.__file__).parents[1]
SMALL_RUN = "--set num_envs=32 --set batch_size=256"


def easthaven(command, typed=""):
    words = [sys.executable, "-m", "easthaven_experiments", *command.split()]
    return subprocess.run(words, input=typed, text=True, stdout=subprocess.PIPE, check=True).stdout


def write_json(path, data):
    """One entry a line, so that two releases compare well."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in data.items())
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def thin_out(path):
    """Keep only the signs of a flat network's weights, which would take megabytes whole."""
    arrays = dict(np.load(path))
    for name, array in arrays.items():
        if array.ndim == 2:
            arrays[name] = np.full_like(array, 1e-6) if "adam" in name else np.sign(array) / 64
    np.savez_compressed(path, **arrays)


def record_games():
    game, winning = eh.Game("pysol:56"), eh.solve("pysol:56", nodes=10**6)
    for move in winning.moves[:12]:
        game.play(move)
    Path("position.txt").write_text(game.to_text())
    Path("position-unseen.txt").write_text(game.to_text(reveal=False))
    Path("moves.txt").write_text("A win\n" + " ".join(winning.moves) + "\n")
    one_line = " / ".join(game.to_text().splitlines()[1:])
    Path("deals.txt").write_text(f"Some deals\n7, 12\npysol:55-56  # easy\n{one_line}\n")
    easthaven("play --text --deal pysol:56 --save save.json", "\n".join([*game.moves, "u", "q\n"]))
    for name in "report.json", "report.csv":
        easthaven(f"evaluate greedy planner --deals deals.txt --out {name}")
    easthaven("solve --deals deals.txt --nodes 20000 --out solutions.jsonl")
    first, second = eh.load_reports("report.json")
    objects = {
        "rules": eh.Rules(kings_only=True),
        "position": game.position(reveal=True),
        "report": second,
        "comparison": eh.compare(second, first),
        "solution": winning,
    }
    Path("objects.pickle").write_bytes(pickle.dumps(objects))
    env = DictMask(gymnasium.make(ENV, rules="strict", reward="sparse"), "tianshou")
    Path("env-spec.json").write_text(env.spec.to_json())


def record_later_formats():
    """Those that releases 0.1.0 and 0.2.0 lack."""
    eh.evaluate(easthaven_agents.load("greedy"), "0-4", resume="greedy.journal")
    easthaven("scoreboard card-ppo --out board --tasks level1 --seeds 0-1 --steps 4096 --games 20")
    Path("board/scoreboard.png").unlink()
    easthaven("dataset greedy chat.jsonl --deals level1:7")


def record_training():
    easthaven(f"train --steps 24576 --out run {SMALL_RUN}")  # Two seconds in 0.1.0.
    easthaven(f"train --steps 1024 --out run-mlp --set network=mlp {SMALL_RUN}")
    for path in Path("run-mlp").glob("*.npz"):
        thin_out(path)
    for run in "run", "run-mlp":
        shutil.rmtree(f"{run}/tensorboard", ignore_errors=True)
    shutil.copy(SHIPPED / "value.npz", "value.npz")
    model = MaskablePPO(CardPolicy, EasthavenVecEnv(16), n_steps=32, seed=0).learn(2048)
    model.save("sb3-model.zip")
    report = eh.load_reports("report.json")[1]
    value = easthaven_agents.load("value.npz", budget=0.001)
    return {
        "run": choices(easthaven_agents.load("run"), report),
        "run-mlp": choices(easthaven_agents.load("run-mlp"), report),
        "sb3-model.zip": choices(likeliest(model), report),
        "value.npz": eh.evaluate(value, "0-59").wins,
    }


def record(modules):
    record_games()
    record_later_formats()
    write_json("choices.json", record_training())
    Path("bench.json").write_text(easthaven("bench --quick --repeats 1 --json"))
    shutil.copy(CHECKOUT / "tools/results/winnability.json", "study.json")
    write_json("traces.json", {name: trace(name) for name in TRACES})
    write_json("names.json", describe_names(modules))
    Path("documented.json").write_text(json.dumps(documented_commands(), indent=1) + "\n")
    write_json("commands.json", describe_commands())


if __name__ == "__main__":
    folder = Path(__file__).resolve().with_name(eh.__version__)
    if folder.exists():
        sys.exit(f"{eh.__version__} is recorded already, and a release's record never changes")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record(sys.argv[1:] or public_modules())
        for name in "names.json", "commands.json", "documented.json", "traces.json":
            for earlier in folder.parent.glob(f"*/{name}"):  # Only the last release's are held.
                earlier.unlink()
        shutil.copytree(scratch, folder)
