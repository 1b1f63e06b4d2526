"""docs/environment.md describes the arrays that the environment really returns."""

import random
import re

import numpy as np
import pytest

from easthaven_env import CARD_FEATURES, EasthavenEnv, Rules, views
from helpers import ROOT, random_position

PAGE = (ROOT / "docs" / "environment.md").read_text(encoding="utf-8")
RANKS, SUITS = re.search(r"ranks `(\w+)` and suits `(\w+)`", PAGE).groups()


def numbered_rows(heading):
    """The indices of each name in the table with that first heading."""
    table = PAGE.split(f"| {heading} |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (\d+)(?:-(\d+))? \| `(\w+)`", table, re.MULTILINE)
    return {name: list(range(int(a), int(b or a) + 1)) for a, b, name in rows}


PARTS, FEATURES = numbered_rows("Indices"), numbered_rows("Offset")


def read_board(obs):
    """A decoder that uses nothing but the page."""
    part = {name: obs[indices].tolist() for name, indices in PARTS.items()}
    columns = [[None] * length for length in part["lengths"]]
    stock, home = [None] * part["stock"][0], [0] * 4
    for card in range(52):
        row = {name: part["cards"][8 * card + offset] for name, (offset,) in FEATURES.items()}
        name = RANKS[card // 4] + SUITS[card % 4]
        if 1 <= row["place"] <= 7:
            columns[row["place"] - 1][row["height"]] = name
        elif row["place"] == 8:
            home[card % 4] += 1
        elif row["place"] == 9:
            stock[-1 - row["height"]] = name
    assert home == part["foundations"]
    board = tuple(map(tuple, columns)), tuple(part["face_down"]), tuple(home), tuple(stock)
    return board, part["rules"]


@pytest.mark.parametrize("reveal", [False, True])
@pytest.mark.parametrize("switches", [[1, 0, 0], [0, 1, 0], [0, 0, 1]])
def test_a_decoder_written_from_the_page_rebuilds_the_board(reveal, switches):
    env, rng = EasthavenEnv(Rules(*map(bool, switches)), reveal=reveal), random.Random(0)
    for start in [0, *(random_position(rng) for _ in range(30))]:
        obs, _ = env.reset(options={"deal": start})
        p = env.position(reveal)
        assert read_board(obs) == ((p.columns, p.face_down, p.foundations, p.stock), switches)


def test_the_tables_name_every_value_as_the_code_does():
    named = views(np.arange(438))._asdict()
    assert {name: part.ravel().tolist() for name, part in named.items()} == PARTS
    assert {name: [offset] for offset, name in enumerate(CARD_FEATURES)} == FEATURES


def test_the_examples_run(capsys):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    printed = capsys.readouterr().out.splitlines()
    assert all(f"# {line}" in PAGE for line in (printed[0], printed[-1]))
