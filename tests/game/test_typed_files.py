"""Positions, move lists and deal lists, as people type them."""

import random
import re

import pytest

from easthaven_env import EasthavenError, Game, action_to_text, parse_deals, text_to_action
from easthaven_env.game import deal_lists, move_lists, position_text
from easthaven_env.game.deal_lists import parse_deal_list, read_deal_list
from easthaven_env.game.move_lists import parse_moves, read_moves
from easthaven_env.game.position import Position
from easthaven_env.game.position_text import format_position, parse_position, read_position
from easthaven_env.game.typed_text import decode
from easthaven_experiments.cli import common
from helpers import ROOT

POSITION = """\
foundations: 2H
1: ?? ?? 7C
2: ?? [4S] QD
3: ?? ?? 2C
4: -
5: ?? ?? KD TH
6: ?? ?? 9C 8H 3C 3H JC 9D 7D
7: ?? 2D KC 5S
stock: 24
"""
EXPECTED = Position(
    (
        (None, None, "7C"),
        (None, "4S", "QD"),
        (None, None, "2C"),
        (),
        (None, None, "KD", "TH"),
        (None, None, "9C", "8H", "3C", "3H", "JC", "9D", "7D"),
        (None, "2D", "KC", "5S"),
    ),
    (2, 2, 2, 0, 2, 2, 1),
    (0, 0, 2, 0),
    (None,) * 24,
)
MOVES = "AH>F TH>3\ndeal\n9C>2 resign\n"
DEALS = "7 12\npysol:5\n20-22\n"
KINDS = {
    "position": (POSITION, read_position, EXPECTED),
    "moves": (
        MOVES,
        lambda path: [typed.move for typed in read_moves(path)],
        ["AH>F", "TH>3", "deal", "9C>2", "resign"],
    ),
    "deals": (DEALS, read_deal_list, [7, 12, "pysol:5", 20, 21, 22]),
}
HABITS = {
    "plain": str.encode,
    "10H": lambda text: text.replace("TH", "10H").encode(),
    "symbols": lambda text: text.replace("TH", "10 ♥\ufe0f").replace("C", "♣").encode(),
    "lower case": lambda text: text.lower().encode(),
    "upper case": lambda text: text.upper().encode(),
    "commas": lambda text: text.replace(" ", ",").encode(),
    "semicolons": lambda text: text.replace(" ", ";").replace("\n", ";;\n").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "spaces": lambda text: ("  " + text.replace(" ", " \u00a0 ").replace("\n", " \n ")).encode(),
    "dashes": lambda text: text.replace("-", "\u2013").encode(),
    "quoted": lambda text: "".join(f'"{line}"\n' for line in text.splitlines()).encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: ("Partie à Zürich\n" + text).encode("cp1252"),
    "comments": lambda text: ("## 9H>4 5\n" + text.replace("\n", " # 3 KS\n\n// 4\n")).encode(),
    "title": lambda text: ("As played on 3 March, at home\n=====\n" + text).encode(),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("kind", KINDS)
def test_habits_do_not_change_the_meaning(kind, habit, tmp_path):
    text, read, expected = KINDS[kind]
    (tmp_path / "typed.txt").write_bytes(HABITS[habit](text))
    assert read(tmp_path / "typed.txt") == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("??", "##"),
        ("??", "xx"),
        (":", ""),
        ("\n", " / "),
        ("4: -", "Column 4: empty"),
        ("4: -", "4:"),
        ("foundations: 2H", "7 March\nFoundation: -- -- AH 2H --"),
        ("stock: 24", "Stock = 24 cards"),
    ],
)
def test_other_ways_to_write_a_position(old, new):
    assert parse_position(POSITION.replace(old, new)) == EXPECTED


def test_every_position_of_a_game_reads_back():
    game, rng = Game(3), random.Random(0)
    while not game.over and len(game.moves) < 60:
        for position in (game.position(), game.position(reveal=True)):
            assert parse_position(format_position(position)) == position
            assert parse_position(format_position(position, " / ")) == position
        game.play(rng.choice(game.legal_moves()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("QD", "QX", "line 3: 'QX' is not a card"),
        ("5S", "7C", r"line 8: duplicate card: 7C is already in column 1 \(line 2\)"),
        ("5S", "AH", "line 8: duplicate card: AH is already in foundations"),
        ("?? ?? 7C", "7C ?? ??", "line 2: a face-down card follows a face-up one"),
        ("?? ?? 7C", "?? ??", "line 2: column 1 must end in a face-up card"),
        ("?? ?? 7C", "?? ?? ?? 7C", "line 2: .*face-down cards in column 1"),
        ("[4S]", "[4S", "line 3: the square brackets"),
        ("4: -", "3: -", "line 5: column 3 is already on line 4"),
        ("4: -", "8: -", "line 5: there is no column 8"),
        ("4: -", "", "column 4 is missing"),
        ("4: -", "waste: 4D", "line 5: 'waste: 4D' names no pile"),
        ("stock: 24", "stock: 23", "line 9: a stock of 23 cards is impossible"),
        ("stock: 24", "", "stock is missing"),
        (" 5S", "", "51 cards, not 52"),
        ("2H", "2H 5H", "line 1: 2H and 5H cannot both top a foundation"),
        ("foundations", "easthaven position 2\nfoundations", "line 1: .*version 2"),
        ("foundations", "rules: strict\nfoundations", "line 1: the rules are not part"),
    ],
)
def test_an_impossible_position_names_the_line_and_cause(old, new, message):
    with pytest.raises(EasthavenError, match=message):
        parse_position(POSITION.replace(old, new))


def test_other_ways_to_write_moves():
    text = "Deal 7, my best try\n1. 9h -> 4  2) 10♠ to foundation\n- 2c-7, 3: Deal; K D → 1."
    assert parse_moves(text) == [(2, "9H>4"), (2, "TS>F"), (3, "2C>7"), (3, "deal"), (3, "KD>1")]


@pytest.mark.parametrize(
    "typed", ["9h 4", "9H4", "9♥ to 4", "9h-4", "9 h -> col 4", "9h, 4", " 9H>4"]
)
def test_a_move_is_read_the_same_everywhere(typed):
    assert action_to_text(text_to_action(typed)) == "9H>4"
    moves = parse_moves(f"1. {typed} 2. 10s f 3. {typed} deal {typed}.")
    assert [move for _, move in moves] == ["9H>4", "TS>F", "9H>4", "deal", "9H>4"]


def test_a_moves_number_is_not_taken_for_a_column():
    with pytest.raises(EasthavenError, match="'9H' is not a move"):
        parse_moves("1. 9H 2. deal")


@pytest.mark.parametrize("first", ["9X>4", "9H>8", "9H", "9H 8", "9h8", "dael", "deal twice", "4"])
def test_a_mistyped_first_move_is_not_taken_for_a_title(first):
    with pytest.raises(EasthavenError, match=r"line 1: .* is not a move"):
        parse_moves(f"{first}\nAS>F")


def test_other_ways_to_write_deals():
    line = format_position(Game(1).position(reveal=True), " / ")
    text = f"deal\nDeal 7\nPySol 9\n98-99,100-101\n200, 300\t400\n{line}"
    assert parse_deal_list(text) == [7, "pysol:9", 98, 99, 100, 101, 200, 300, 400, line]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5\n1,234", "line 2: '1,234' could be one number or two"),
        ("pysol:1-10,000", "line 1: .* could be one number or two"),
        ("1'500", "line 1: .* could be one number or two"),
        ("1\u202f500", "line 1: .* could be one number or two"),
        ("deal\nNaN\n7", "line 2: NaN marks a missing value"),
        ("7\n#N/A\n8", "line 2: #N/A marks a missing value"),
        ("validaton\n8", "line 1: 'validaton' is not a deal"),
        ("1 000", "line 1: .* could be one number or two"),
        ("5\n\n3-6", "line 3: deal 5 is listed twice, first on line 1"),
        ("pysl:7\n8", "line 1: 'pysl:7' is not a deal"),
        ("benchmrk\n8", "line 1: 'benchmrk' is not a deal"),
        ("Hard ones: 5 7\n8", "line 1: .* start it with #"),
        ("Deal 5 is hard\n8", "line 1: .* start it with #"),
        ("benchmark too\n8", "line 1: .* start it with #"),
        ("seed,won\n7,1", "line 1: this looks like a table"),
        ('deal,note\n7,"two\nlines"\n8,"open\n9,x', "line 5: a cell's quotes are wrong"),
        ("deal,won\n7,1\n,1", "line 3: its deal is ''"),
        ("deal,won\n1,234,1", "line 2: it has 3 cells under 2 headings"),
        ("deal,Deal\n7,8", "could each be the deals"),
        ("deal,won\n9007199254740993.0,1", "line 2: .* is not a deal"),
        ("7\n1.5", "line 2: '1.5' is not a deal"),
        ("My deals\n", "no deals"),
        ("pysol:7, 12, 15", "line 1: 12 could be meant to share the prefix"),
        ("pysol:1-5; 12", "line 1: 12 could be meant to share the prefix"),
        ("0    7001\n1    7002", "printed table"),
        ("deal,won\n1 500,1", "line 2: its deal is '1 500'"),
        ("game,seed\n1,507\n2,911", "could each be the deals"),
        ("17    7001", "printed table"),
        ("3,7001\n17,7002", "printed table"),
        ("0    7001\n1    7002\nName: deal, dtype: int64", "line 3"),
        ("   deal  steps\n0  7001     54\n1  7002     61", "printed table"),
        ("seed length won\n7 54 2\n8 61 3", "printed table"),
        ("validation\n7\n8", "could be a title or that set"),
        ("Level 2:\n7\n8", "a title sets nothing"),
        ("PySol games\n7\n8", "a title sets nothing"),
        ("Deal #7\n12", "the # could start a comment"),
    ],
)
def test_a_doubtful_deal_list_is_refused(text, message):
    with pytest.raises(EasthavenError, match=message):
        parse_deal_list(text)


@pytest.mark.parametrize(
    ("module", "read"),
    [(position_text, read_position), (move_lists, read_moves), (deal_lists, read_deal_list)],
)
def test_unusable_files_are_refused(module, read, tmp_path):
    path = tmp_path / "typed.txt"
    with pytest.raises(EasthavenError, match="cannot read"):
        read(path)
    path.write_bytes(b"PK\x03\x04\x14\x00 a spreadsheet, not text")
    with pytest.raises(EasthavenError, match=r"typed\.txt: it is not plain text"):
        read(path)
    with path.open("wb") as file:
        file.truncate(module.MAX_BYTES + 1)
    with pytest.raises(EasthavenError, match="larger than the limit"):
        read(path)


def test_deal_options_take_text_or_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").write_text(DEALS)
    (tmp_path / "9").write_text(Game(1).to_text())
    (tmp_path / "3-4").mkdir()
    assert parse_deals(common.read_deals("mine")) == KINDS["deals"][2]
    assert common.read_deals("3-4") == "3-4"
    assert common.read_deal("./9").name == format_position(Game(1).position(reveal=True), " / ")
    with pytest.raises(EasthavenError, match="both a deal and a file"):
        common.read_deal("9")
    with pytest.raises(EasthavenError, match=r"cannot read absent\.txt"):
        common.read_deals("absent.txt")


@pytest.mark.parametrize(
    ("sample", "parse"),
    [(POSITION, parse_position), (MOVES, parse_moves), (DEALS, parse_deal_list)],
    ids=list(KINDS),
)
def test_damaged_text_raises_only_our_error(sample, parse):
    rng = random.Random(7)
    scraps = [
        *"[]/:#?-,;.>\n\r\t\0 0179TtHh♥²٣\u017f\u0130\ufeff\x1b",
        "stock",
        "pysol:",
        "9" * 5000,
    ]
    outcomes = set()
    for _ in range(1500):
        pieces = list(sample)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(pieces) + 1)
            pieces[at : at + rng.choice((0, 0, 1, 5))] = rng.choices(scraps, k=rng.randint(0, 2))
        content = bytearray("".join(pieces).encode(rng.choice(("utf-8", "utf-8", "utf-16"))))
        if content and rng.random() < 0.2:
            content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            parse(decode(bytes(content)))
            outcomes.add("read")
        except EasthavenError as error:
            assert str(error).isprintable() and len(str(error)) < 400
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_the_examples_in_the_docs_are_read():
    page = (ROOT / "docs" / "files.md").read_text("utf-8")
    position, moves, deals = re.findall(r"```text\n(.*?)```", page, re.S)
    assert parse_position(position) == EXPECTED
    assert [typed.move for typed in parse_moves(moves)] == ["AH>F", "QD>4", "deal"]
    assert len(parse_deal_list(deals)) == 602


@pytest.mark.parametrize(
    "text",
    [
        "deal, steps\n7001, 54\n7002, 61",
        '"deal","steps"\n"7001","54"\n"7002","61"',
        ",deal\n0,7001\n1,7002",
        'note,deal\n"like\n5,6\n",7001\n5" tall,7002',
        ",deal,top1\n0,7001.0,\n1,7002.0,0.5",
        "deal\n7001.0\n7002.0",
        '\ufeffSteps;Deal;Note\r\n54;7001,0;out of stock\r\n;;\r\n61;7002;"a; b"\r\n',
        "Lost games, 3 March\n\nagent\tDeal ID\nmine\t7001\nmine\t7002",
        "| game | won |\n|---|---|\n| 7001 | 1 |\n| 7002 | 0 |",
        "game,deal\n1,7001\n2,7002",
        "deal_idx, steps\n7001, 54\n7002, 61",
        "deal,,\n7001,7002,",
        "Deal list\n7001 7002",
        "Deals, the hard ones\n7001, 7002",
        "Validation deals\n7001\n7002",
        "Training set\n7001\n7002",
        "Benchmark deals\n7001\n7002",
        "train\n7001\n7002",
    ],
)
def test_a_table_gives_its_column_of_deals_and_a_title_is_a_title(text):
    assert parse_deal_list(text) == [7001, 7002]


@pytest.mark.parametrize(
    "encoding",
    ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "cp1252"],
)
def test_short_files_are_decoded_as_they_were_written(encoding):
    texts = ["7", "1-2", "deal", "100\u2013199\n", "½ €5\n7", "ÀÉÎ ###\n1", "7\n" * 9000 + "# é"]
    for text in texts + ["9♥>4", "9♥>4\nA♠>F\n"] * (encoding != "cp1252"):
        assert decode(text.encode(encoding)) == text


def test_sets_and_levels_in_a_file():
    assert parse_deal_list("deal,level\n7,2\n8,5") == ["level2:7", 8]
    texts = "validation", "validation[:]\n7", "7\nvalidation", "validation[:5]\n7"
    assert [len(parse_deal_list(text)) for text in texts] == [10_000, 10_001, 10_001, 6]


@pytest.mark.parametrize("title", ["Deal #7", "deal: # 7", "DEAL #pysol:7", "Deal #7, my try"])
def test_a_title_is_never_played_as_a_stock_deal(title):
    with pytest.raises(EasthavenError, match="the # could start a comment"):
        parse_moves(f"{title}\nAS>F")
    assert len(parse_moves("AS>F\ndeal #2 of 5")) == 2


def test_the_heading_of_an_unnamed_series_is_not_a_deal(tmp_path):
    (tmp_path / "lost.csv").write_text("0\n7001\n7002\n")
    with pytest.raises(EasthavenError, match="pandas' heading"):
        read_deal_list(tmp_path / "lost.csv")
