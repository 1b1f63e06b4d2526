"""What the last release's docs show still works, but for the upgrade steps in CHANGELOG.md."""

import importlib.util
import json
from pathlib import Path

import pytest
import typer

import easthaven_env as eh
from easthaven_experiments.cli import app
from offered import describe_commands, describe_names, flag_faults, name_faults
from traces import TRACES, trace

(LAST,) = (path.parent for path in Path(__file__).parent.glob("*/names.json"))
HAS_JAX = importlib.util.find_spec("jaxlib")
UPGRADE_STEPS = set()  # The faults that CHANGELOG.md owns up to since that release.
# Users read these and never build them, so only their members are held.
RESULTS = ":MethodComparison", ":LearnerResult", ":Scoreboard"


def stored(name):
    return json.loads((LAST / name).read_text())


def test_every_name_argument_command_and_flag_remains():
    pytest.importorskip("sb3_contrib")
    names = {n: old for n, old in stored("names.json").items() if "jax" not in n or HAS_JAX}
    names |= {name: None for name in names if name.endswith(RESULTS)}
    faults = [fault for name, old in names.items() for fault in name_faults(name, old)]
    old, new = stored("commands.json"), describe_commands()
    faults += [fault for name in old for fault in flag_faults(name, old[name], new.get(name))]
    assert set(faults) == UPGRADE_STEPS


def test_the_documented_commands_and_their_deals_are_still_understood():
    root, lines = typer.main.get_command(app), stored("documented.json")
    for name, *words in lines:
        given = root.commands[name].make_context(name, words).params
        assert not given.get("deals") or "." in given["deals"] or eh.parse_deals(given["deals"])
        assert given.get("rules") in (None, "mixed") or eh.Rules.of(given["rules"])
    assert len(lines) > 20


@pytest.mark.parametrize("name", TRACES)
def test_the_envs_return_the_same_bits(name):
    if name.startswith("sb3"):
        pytest.importorskip("stable_baselines3")
    assert trace(name) == stored("traces.json")[name]


@pytest.mark.parametrize(
    ("old", "fault"),
    [
        (["first", "second"], None),
        (["first", "second", "*", "paired=True"], "lost the argument paired"),
        (["second", "first"], "in that order"),
        (["first"], "now requires second"),
        (["first", "second=None"], "had the default"),
    ],
)
def test_the_guard_notices_a_changed_signature(old, fault):
    faults = name_faults("easthaven_env:compare", old)
    assert fault in faults[0] if fault else not faults


def test_the_guard_notices_a_lost_name_or_flag():
    assert "easthaven_env:Game.play" in describe_names(["easthaven_env"])
    assert name_faults("easthaven_env:Game.cheat", None)
    assert name_faults("easthaven_env.nowhere:Game", None)
    assert name_faults("easthaven_env:DEAL", "0")
    assert flag_faults("solve", ["--out"], ["--to"]) == ["solve lost --out"]
    assert flag_faults("solve", ["--out"], ["--out!"]) == ["solve now requires --out!"]
