"""The values that a release accepted, and the examples in its docs.

Names alone do not keep a program working. `record` stores what the installed release makes of each
input below, and each example that it can run; the tests replay them. Add inputs freely: one that a
release refuses is not stored for it.
"""

import contextlib
import io
import json
import re
import shlex
import sys
import tempfile
import warnings
from pathlib import Path

import gymnasium

import easthaven_agents
import easthaven_env as eh
from easthaven_env.game.deal_lists import parse_deal_list
from easthaven_env.game.move_lists import parse_moves
from easthaven_experiments.cli import main

SMALL = "--set num_envs=16 --set rollout_steps=8 --set batch_size=64"
INPUTS = {
    "deals": [
        "100,200", "7,100", "0-99,100", "1-2,500", "1,2,3", "0-9,100-109", "100,200,300", "7 100",
        "pysol:1-5,100", "pysol:1-pysol:3", " PySol : 7 - 9 ", "pysol:ms40000", "007", "5,",
        "benchmark", "BENCHMARK-WINNABLE", "validation", "7,\n8", "18446744073709551615",
    ],
    "deal list": [
        "Validation deals\n7\n8", "Training set\n7\n8", "train\n7", "Trains and more\n7",
        "Deal list\n7 12", "Deals, hard ones\n7, 12", "deal\n7\n8", "benchmark\n7", "validation",
        "Deal 7\nPySol 9\nGame: 11", "7;8\t9", "- 7\n- 8 # hard", "Game night\n7 8\n9 10",
    ],
    "moves": ["1. AH>F 2) Q♦ to 4\ndeal # none", "My try\n9h 4, 10s f", "Deal 7\nah->f; resign"],
    "rules": [
        "standard", "strict", "kings", "foundation_returns", "deal_with_empty_column", "kings_only",
        "foundation_returns+kings_only", "foundation_returns+deal_with_empty_column+kings_only",
    ],
    "agent": ["random", "greedy", "planner,budget=2", "planner, budget=0.5", "ppo,sample=TRUE"],
    "command": [
        "evaluate greedy --deals 100,200",
        "evaluate greedy --deals 0-9 --deals 20-22",
        "evaluate greedy --deals 0-3 --rules kings --rules strict --seed 1 --batch-size 1",
        "solve --deals 7,100 --nodes 1000 --seconds 9",
        f"train --out a --steps 128 --set entropy=0.5 --set entropy=0.25 {SMALL}",
        f"train --out b --steps 128 --seed 1 --set seed=2 --set gae-lambda=0.5 {SMALL}",
        f"train --out c --steps 256 --set steps=128 {SMALL}",
    ],
}  # fmt: skip


def _command(text):
    """The settings that it trained with, or the deals and rules that it played."""
    sys.argv, printed = ["easthaven", *text.split(), "--json"], io.StringIO()
    with contextlib.redirect_stdout(printed):
        try:
            main()
        except SystemExit as ending:
            if ending.code:
                raise ValueError(text) from ending
    data = json.loads(printed.getvalue())
    if "folder" in data:
        settings = json.loads(Path(data["folder"], "settings.json").read_text())["settings"]
        return [settings[name] for name in re.findall(r"steps(?= )|seed(?= )|entropy", text)]
    summary = data.get("reports", [data])[0]
    return [summary["games"], summary["rules"]]


def _ends(deals):
    return [len(deals), *deals[:3], deals[-1]]


READERS = {
    "deals": lambda text: _ends(eh.parse_deals(text)),
    "deal list": lambda text: _ends(parse_deal_list(text)),
    "moves": lambda text: [typed.move for typed in parse_moves(text)],
    "rules": lambda text: gymnasium.make("Easthaven-v0", rules=text).reset(seed=0)[0][-3:].tolist(),
    "agent": lambda text: eh.evaluate(easthaven_agents.load(text), "0-1").games,
    "command": _command,
}


def read(kind, text):
    with warnings.catch_warnings(action="ignore"):
        return READERS[kind](text)


def run_blocks(blocks, names):
    """Run a page's Python, on fewer deals than it asks for."""
    for block in blocks:
        block = re.sub(r'(evaluate\(.*)"(validation|benchmark|[\w:]+-\d{3,})"', r'\1"0-3"', block)
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            exec(block.replace("400_000", "64"), names)


def _runnable(page):
    """The blocks that run, in order, with no more than the extras of `make test`."""
    kept, names = [], {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        if not re.search(r"jax|onnx|jobs=|ray=|runs/|def learn", block):
            with contextlib.suppress(Exception):
                run_blocks([block], names)
                kept.append(block)
    return kept


def _commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", " ")
    lines = re.findall(r"^easthaven .*", blocks, re.MULTILINE)
    return [shlex.split(line, comments=True)[1:] for line in lines]


def record(checkout):
    inputs = {kind: {} for kind in INPUTS}
    pages = {
        p.name: p.read_text("utf-8")
        for p in [checkout / "README.md", *sorted(checkout.glob("docs/*.md"))]
    }
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for kind, texts in INPUTS.items():
            for text in texts:
                with contextlib.suppress(ValueError):
                    inputs[kind][text] = read(kind, text)
        examples = {name: blocks for name, page in pages.items() if (blocks := _runnable(page))}
    commands = [words for page in pages.values() for words in _commands(page)]
    return {"inputs": inputs, "examples": examples, "commands": commands}


if __name__ == "__main__":  # To add to an earlier release's record, run this with its code.
    path = Path(__file__).with_name(eh.__version__) / "accepted.json"
    path.write_text(json.dumps(record(Path(eh.__file__).parents[1]), indent=1) + "\n")
