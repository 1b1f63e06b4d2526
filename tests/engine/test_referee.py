"""The referee judges the engine, so it is checked first: against PySolFC and by hand."""

import pytest

from referee import PRESETS, Referee, read_reference, winnable


def table(*columns, stock="", rules="standard", **options):
    """A hand-built game, face up unless told otherwise. Columns left out are empty."""
    cards = [column.split() for column in columns] + [[]] * (7 - len(columns))
    options = {"face_down": [0] * 7, **PRESETS[rules], **options}
    return Referee(cards, stock.split(), **options)


def moves_of(game, card):
    return {move for move in game.legal_moves() if move.startswith(f"{card}>")}


def test_matches_every_pysolfc_move_set():
    records = read_reference("pysolfc_games")
    assert records
    for record in records:
        game = Referee(record["columns"], record["stock"], **PRESETS["standard"])
        for index, step in enumerate(record["steps"]):
            expected = set(step["legal"]) | (set() if game.stock else {"resign"})
            assert game.legal_moves() == expected, (record["number"], index)
            game.play(step["move"])
        assert game.won == record["won"], record["number"]


@pytest.mark.parametrize(("allowed", "expected"), [(True, {"2H>1"}), (False, set())])
def test_foundation_returns(allowed, expected):
    game = table("3S", "2C", foundations=[0, 0, 2, 0], kings_only=True, foundation_returns=allowed)
    assert moves_of(game, "2H") == expected
    assert not moves_of(game, "AH")


@pytest.mark.parametrize("allowed", [True, False])
def test_deal_with_empty_column(allowed):
    # The last deal would not reach column 7, and the gap still counts.
    six = ["2C", "4C", "6C", "8C", "TC", "QC"]
    gap = table(*six, stock="2S 4S 6S", deal_with_empty_column=allowed)
    assert ("deal" in gap.legal_moves()) == allowed
    full = table(*six, "KC", stock="2S 4S 6S", deal_with_empty_column=allowed)
    assert full.legal_moves() == {"deal"}


def test_strict_never_deals_when_too_few_cards_remain_to_fill_the_columns():
    game = table("KS", stock="KC KD KH", foundations=[12] * 4, rules="strict")
    game.play("KS>F")
    assert game.legal_moves() == {"resign"}
    assert game.over and not game.won


@pytest.mark.parametrize("kings_only", [True, False])
def test_kings_only(kings_only):
    game = table("5C KH QS", kings_only=kings_only)
    assert "KH>2" in game.legal_moves()
    assert ("QS>2" in game.legal_moves()) != kings_only
    assert not moves_of(game, "5C")


def test_a_face_down_card_is_no_part_of_a_run():
    game = table("9S 8H", face_down=[1, 0, 0, 0, 0, 0, 0])
    assert not moves_of(game, "9S")
    game.play("8H>2")
    assert game.face_down == [0] * 7
    assert moves_of(game, "9S")


@pytest.mark.parametrize("allow_repeats", [True, False])
def test_moving_back_is_a_repeat(allow_repeats):
    game = table("9S 8H", "9C", rules="kings", allow_repeats=allow_repeats)
    game.play("8H>2")
    assert game.legal_moves() == ({"8H>1", "resign"} if allow_repeats else {"resign"})
    assert game.over != allow_repeats


def test_every_earlier_position_is_remembered_and_columns_are_distinct():
    game = table("8H", allow_repeats=False)
    game.play("8H>2")
    game.play("8H>3")
    assert moves_of(game, "8H") == {"8H>4", "8H>5", "8H>6", "8H>7"}


def test_a_flip_starts_the_memory_afresh():
    game = table("9S 8H", "9C", face_down=[1, 0, 0, 0, 0, 0, 0], rules="kings", allow_repeats=False)
    game.play("8H>2")
    game.play("8H>1")
    assert not moves_of(game, "8H")


def test_the_position_a_deal_leaves_is_remembered():
    game = table("9S", "9C", stock="8H", rules="kings", allow_repeats=False)
    game.play("deal")
    game.play("8H>2")
    assert not moves_of(game, "8H")


def test_resign_is_offered_when_only_repeats_remain():
    game = table("9S 8H", "9C", stock="2D", rules="strict", kings_only=True, allow_repeats=False)
    assert game.legal_moves() == {"8H>2"}
    with pytest.raises(AssertionError):
        game.play("resign")
    game.play("8H>2")
    assert game.legal_moves() == {"resign"}


def test_a_win_leaves_only_resign():
    game = table("KS", foundations=[13, 13, 13, 12])
    game.play("KS>F")
    assert game.won and game.over
    assert game.legal_moves() == {"resign"}


def test_a_copy_shares_nothing():
    game = table("8H", allow_repeats=False)
    position, moves = game.position(), game.legal_moves()
    other = game.copy()
    other.play("8H>2")
    other.play("resign")
    assert other.over and not game.over
    assert (game.position(), game.legal_moves()) == (position, moves)


def test_winnable():
    # The queen must step aside to free the jack, which the kings rules do not allow.
    standard = table("KS JS QS", foundations=[13, 13, 13, 10])
    kings = table("KS JS QS", foundations=[13, 13, 13, 10], rules="kings")
    assert winnable(standard, 10_000) is True
    assert winnable(kings, 10_000) is False
    assert winnable(standard, 2) is None
