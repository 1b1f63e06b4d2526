"""The one table and the one plot of curves."""

import numpy as np
import pytest
from rich.cells import cell_len

from easthaven_agents import plots
from easthaven_agents.tables import Table, duration, page, points, rate

FIGURE = "41.8% (36.1-47.6)"


def test_a_table_is_aligned_under_its_title():
    table = Table("Deals 0-9", ["Agent", "Wins", "Steps"], [["greedy", "3", "120"]])
    assert (
        str(table) == "Deals 0-9\n\nAgent   Wins  Steps\n------  ----  -----\ngreedy     3    120"
    )
    assert (
        table.columns("Steps").markdown() == "| Agent | Steps |\n| --- | --- |\n| greedy | 120 |\n"
    )


@pytest.mark.parametrize("width", [40, 100])
@pytest.mark.parametrize("name", ["greedy", "long/" * 50, "名" * 90])
def test_a_wide_table_goes_on_below_and_breaks_no_figure(name, width):
    table = Table("word " * 50, ["Agent", *"abcdefghi"], [[name, *[FIGURE] * 9]])
    text = page([table], ["note " * 50], width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert text.count(FIGURE) == 9


def test_a_users_text_stays_text():
    table = Table("\x1b[2J", ["Agent", "Wins"], [["a|b\n\x1b[31m[red]", "1"]])
    assert "\x1b" not in str(table)
    assert "a|b ?[31m[red]" in str(table)
    assert table.markdown().splitlines()[2].startswith(r"| a\|b ")


def test_the_cells():
    assert rate({"win_rate": 0.418, "interval": (0.361, 0.476)}) == FIGURE
    assert points({"difference": 0.012, "interval": (-0.004, 0.028)}) == "+1.2 (-0.4 to +2.8)"
    assert [duration(s) for s in (2, 0.0999, 0.0123)] == ["2.00 s", "0.10 s", "12 ms"]


def test_curves_are_the_mean_and_range_of_the_seeds():
    seeds = [[(100, 10, 1), (200, 10, 3)], [(100, 10, 3), (200, 10, 7)]]
    for curve in plots.training_curve(seeds), plots.held_out_curve(seeds):
        assert np.allclose(curve, [(100, 200), (20, 50), (10, 30), (30, 70)])
    assert np.allclose(plots.held_out_curve(seeds[:1]).high, [40.4, 60.3], atol=0.1)
    cut = plots.mean_curve([[(0, 0), (100, 10)], [(0, 0), (40, 8)]], end=50)
    assert np.allclose(cut[:2], [(0, 40, 50), (0, 6, 6.5)])


def test_a_name_has_one_colour_and_stays_as_written():
    curve = plots.held_out_curve([[(100, 10, 1), (200, 10, 3)]])
    row = [
        plots.Panel("a", {"x": curve, "_$y^$": curve}),
        plots.Panel("b", {"_$y^$": curve, "z": 5}),
    ]
    figure = plots.curves_figure([row], "caption")
    first, second = figure.axes
    assert first.lines[1].get_color() == second.lines[0].get_color() != first.lines[0].get_color()
    assert [text.get_text().strip() for text in figure.legends[0].texts] == ["x", "_$y^$", "z"]
    assert plots.picture(figure).startswith(b"\x89PNG")
