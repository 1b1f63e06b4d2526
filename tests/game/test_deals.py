"""Deal numbers, sets of deals, layouts and positions."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from easthaven_env import EasthavenEnv, EasthavenError, Game, Position, parse_deals
from easthaven_env.game.deals import deal_set, describe_deals, pysol_deck
from helpers import DECK, ROOMY, ROOT
from referee import read_reference

GOLDEN = {
    0: "4C 9S 3C KC AH KD KS 3S 8C 7D 5H 4D 6S JD AS KH 8D 4H TC AC 2C 8H TH QC 9D JS QH 7C 3D JH "
    "TS 9C 7S 2H TD 5D 5S 7H 6D 6C 8S 5C JC 3H 9H 2S 4S 2D QS AD 6H QD",
    2**64 - 1: "8C KS JH 6C KH 2H 5D TC 2D 2C QD 7C 8D 7S 3D JC JD 3C 6S AC 2S 6H 3S 8S 5C TH 5H "
    "4C 9C QC JS 3H 5S 8H QS 4H QH AS 7D KC KD 4D TD 7H 9H 6D AH TS AD 4S 9S 9D",
    "pysol:1": "JD 2D 9H JC 5D 7H 7C 5H KD KC 9S 5S AD QC KH 3H 2S KS 9D QD JS AS AH 3C 4C 5C TS "
    "QH 4H AC 4D 7S 3S TD 4S TH 8H 2C JH 7D 6D 8S 8D QS 6C 3D 8C TC 6S 9C 2H 6H",
}
LAYOUT = {"columns": [DECK[column:21:7] for column in range(7)], "stock": DECK[21:]}


def dealing_order(deal):
    position = Game(deal).position(reveal=True)
    return [column[row] for row in range(3) for column in position.columns] + list(position.stock)


def test_every_pysolfc_layout():
    for record in read_reference("pysolfc_deals"):
        position = Game(f"pysol:{record['number']}").position(reveal=True)
        assert [list(column) for column in position.columns] == record["columns"], record["number"]
        assert list(position.stock) == record["stock"], record["number"]


@pytest.mark.parametrize("deal", GOLDEN)
def test_golden_deals(deal):
    assert dealing_order(deal) == GOLDEN[deal].split()


@pytest.fixture(scope="module")
def documented():
    """The functions printed in docs/rules.md."""
    page = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    return names


def test_the_documented_shuffle_is_the_real_one(documented):
    for number in [*range(200), 2**32, 2**63, 2**64 - 1]:
        assert dealing_order(number) == [DECK[card] for card in documented["deck"](number)]


@pytest.mark.parametrize("seed", [0, 7, 2**64 - 1])
def test_a_seed_plays_its_deal_and_then_the_documented_ones(documented, seed):
    env = EasthavenEnv(reveal=True)
    seen = [env.reset(seed=seed)[0], *(env.reset()[0] for _ in range(3))]
    deals = [seed, *(documented["later_deal"](seed, k) for k in (1, 2, 3))]
    assert np.array_equal(seen, [Game(deal).observation(reveal=True) for deal in deals])


def test_neighbouring_numbers_put_every_card_everywhere():
    counts = np.zeros((52, 52))
    for number in range(1040):
        counts[range(52), [DECK.index(card) for card in dealing_order(number)]] += 1
    # The statistic has a mean of 2,652 and a standard deviation of about 74.
    assert 2350 < ((counts - 20) ** 2 / 20).sum() < 2950


def test_seeded_games_never_draw_benchmark_deals():
    held_out = {Game(f"pysol:{number}").to_text() for number in range(1, 101)}
    env = EasthavenEnv()
    for seed in range(101):
        for reset_seed in (seed, None):
            env.reset(seed=reset_seed)
            assert Game(env.position(reveal=True)).to_text() not in held_out


@pytest.mark.parametrize(
    ("deals", "expected"),
    [
        (7, [7]),
        ("7", [7]),
        ("0-2", [0, 1, 2]),
        ("pysol:2-3, 9", ["pysol:2", "pysol:3", 9]),
        ("PySol:ms31999-32000 pysol:007", ["pysol:31999", "pysol:ms32000", "pysol:7"]),
        ([3, "pysol:1", {"deal": 3}, "5-6"], [3, "pysol:1", 3, 5, 6]),
        (range(2), [0, 1]),
        (np.array([4, 2], np.uint8), [4, 2]),
    ],
)
def test_sets_of_deals(deals, expected):
    assert parse_deals(deals) == expected


def test_the_benchmark():
    assert parse_deals("benchmark") == [f"pysol:{number}" for number in range(1, 10001)]


@pytest.mark.parametrize(
    "label", ["7", "0-99", "pysol:9999-10001", "benchmark", "level2:validation[5:9]"]
)
def test_ranges_get_their_names_back(label):
    assert describe_deals(parse_deals(label)) == label


def test_other_sets_are_counted():
    assert describe_deals([1, 3, 2]) == "3 listed deals"


@pytest.mark.parametrize(
    ("deals", "cause"),
    [
        ("", "empty"),
        ([], "empty"),
        ("9-1", "backwards"),
        ("0-99999999999999", "limit"),
        (range(10**30), "limit"),
        ("0-999999 5", "limit"),
        ("pysol:0", "PySolFC deal number must be from 1"),
        ("pysol:ms9999999999", "PySolFC deal number must be from 1"),
        (2**64, "from 0 to"),
        (-1, "from 0 to"),
        pytest.param(10**5000, "over 40 digits", id="huge"),
        ("seven", "not a deal"),
        ("1.5", "not a deal"),
        ("freecell:1", "not a deal"),
        (1.0, "whole number"),
        (True, "whole number"),
        (None, "whole number"),
        ([[1, 2]], "whole number"),
        ({"deal": "1-2"}, "is a range"),
        ({"deal": 1, "layout": LAYOUT}, "one of the options"),
    ],
)
def test_bad_deals(deals, cause):
    with pytest.raises(EasthavenError, match=cause):
        parse_deals(deals)


def test_an_endless_set_is_refused(monkeypatch):
    monkeypatch.setattr("easthaven_env.game.deals.MAX_DEALS", 100)
    with pytest.raises(EasthavenError, match="limit"):
        parse_deals(itertools.count())


def test_one_deal_under_two_names_is_listed_twice():
    assert dealing_order("pysol:ms31999") == dealing_order("pysol:31999")
    with pytest.raises(EasthavenError, match="twice"):
        deal_set("pysol:31999 pysol:ms31999")
    assert len(deal_set("pysol:32000 pysol:ms32000")) == 2


def test_a_layout_is_played_as_given():
    assert dealing_order({"layout": LAYOUT}) == DECK


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (LAYOUT | {"stock": ["AC", *DECK[22:]]}, "duplicate card: AC"),
        (LAYOUT | {"stock": DECK[21:-1]}, "missing card: KS"),
        (LAYOUT | {"stock": ["1X", *DECK[22:]]}, "'1X' is not a card"),
        (LAYOUT | {"stock": "AC"}, "must be a list"),
        (LAYOUT | {"stock": np.array(3)}, "must be a list"),
        (LAYOUT | {"columns": LAYOUT["columns"][:6]}, "7 entries"),
        ({"columns": [DECK[c:28:7] for c in range(7)], "stock": DECK[28:]}, "has 3 cards"),
        ({"columns": LAYOUT["columns"]}, "needs the keys"),
        ("AC 2C", "needs the keys"),
    ],
)
def test_bad_layouts(layout, cause):
    with pytest.raises(EasthavenError, match=cause):
        Game({"layout": layout})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"face_down": (1, 0, 0, 0, 0, 0, 0)}, "column 1 must end in a face-up card"),
        ({"face_down": (0, 0, 0, 0, 0, 0, 1)}, "column 7 must end in a face-up card"),
        ({"face_down": (0, 3, 0, 0, 0, 0, 0)}, "from 0 to 2"),
        ({"foundations": (12, 11, 11, 11)}, "duplicate card: QC"),
        ({"foundations": (14, 11, 11, 11)}, "from 0 to 13"),
        ({"foundations": (10, 11, 11, 11), "stock": ["JC"]}, "stock of 1 cards is impossible"),
        ({"stock": [None] * 3}, "55 cards"),
        ({"foundations": (7, 11, 11, 11), "stock": [None] * 3}, "51 cards"),
        ({"columns": ([None], *ROOMY.columns[1:])}, "unknown card among its face-up"),
    ],
)
def test_impossible_positions(changes, cause):
    with pytest.raises(EasthavenError, match=cause):
        replace(ROOMY, **changes)


def test_a_position_does_not_share_the_lists_it_was_made_from():
    layout = {"columns": LAYOUT["columns"], "stock": list(LAYOUT["stock"])}
    position = Position.from_layout(layout)
    layout["stock"].clear()
    assert len(position.stock) == 31


@pytest.mark.parametrize(
    "text", ["1,000", "pysol:1-10,000", "1 000", "0-1\u202f500", "7,100", "0-1,999"]
)
def test_what_may_be_a_thousands_separator_is_refused(text):
    with pytest.raises(EasthavenError, match="one number or two"):
        parse_deals(text)


def test_commas_that_can_only_separate_deals():
    texts = "1,2,3", "1-2, 500", "0-99,100-199", "7,1000"
    assert [len(parse_deals(text)) for text in texts] == [3, 3, 200, 2]


@pytest.mark.parametrize("name", ["validation", "benchmark", "benchmark-winnable"])
def test_a_part_of_a_named_set(name):
    whole = parse_deals(name)
    assert parse_deals(f"{name}[:100]") == whole[:100]
    assert parse_deals(f"{name.upper()} [ 5 : 9 ], 7") == [*whole[5:9], 7]
    assert parse_deals(f"{name}[8000:]") == whole[8000:]


def test_a_part_of_train_is_no_scored_deal():
    assert parse_deals("train[2:4]") == [2**32 + 2, 2**32 + 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train", r"train\[:1000\]"),
        ("train[5:]", "needs an end"),
        ("train[:2000000]", "limit"),
        ("validation[:10001]", "has 10,000 deals"),
        ("validation[:0]", "empty"),
        ("validaton[:5]", "unknown set"),
        ("validation[-5:]", "not a deal"),
    ],
)
def test_a_part_that_a_set_lacks_is_refused(text, cause):
    with pytest.raises(EasthavenError, match=cause):
        parse_deals(text)


@pytest.mark.parametrize("prefix", ["", "ms"])
def test_pysolfc_decks_are_those_of_its_own_library(prefix):
    cards = pytest.importorskip("pysol_cards.cards")
    generators = pytest.importorskip("pysol_cards.random")
    edges = [1, 31999, 32000, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**33 - 1]
    drawn = np.random.default_rng(0).integers(1, 2**33, 500).tolist()
    for number in [*edges, *drawn, *([] if prefix else [2**64, 10**20])]:
        deck = [4 * rank + suit for suit in (0, 3, 2, 1) for rank in range(13)]
        if prefix or number < 32000:
            deck = generators.LCRandom31(number).shuffle(cards.ms_rearrange(deck))
        else:
            deck = generators.MTRandom(number).shuffle(deck)
        assert pysol_deck(number, bool(prefix)) == bytes(reversed(deck)), number


@pytest.mark.parametrize(
    "text", ["pysol:7, 12, 15", "level2:7 12", "level2:0-9, 20-29", "level2:pysol:1, pysol:2"]
)
def test_a_prefix_is_never_dropped_in_silence(text):
    with pytest.raises(EasthavenError, match="share the prefix"):
        parse_deals(text)
