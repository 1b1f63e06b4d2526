"""The release guard notices what it is there for."""

import pytest

from offered import describe_names, flag_faults, name_faults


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
