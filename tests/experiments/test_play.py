"""A person's game: refusals, undo, hints, saves and the terminal."""

import json
import random
import shlex

import pexpect
import pytest

from easthaven_agents import load
from easthaven_env import OBSERVATION_SIZE, EasthavenError, Game, IllegalMoveError, decode
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.position_text import format_position
from easthaven_experiments.play import saves
from easthaven_experiments.play.prompt import obey
from easthaven_experiments.play.saves import SaveFile
from easthaven_experiments.play.sitting import Sitting, is_dead_end
from tabletop import COMMAND, PATIENCE, STUCK, TWO_FROM_A_WIN

GAP = (
    "foundations: TC TD TH 9S / 1: - / 2: KS QH / 3: JS KC / 4: [JH] QS / 5: TS KH / 6: JC / "
    "7: QC / stock: JD QD KD"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "save.json"


def sit(path, deal=None, rules=None, moves="", agent="greedy", **options):
    sitting = Sitting(SaveFile(path), agent, load(agent), deal, rules=rules, **options)
    for move in moves.split():
        sitting.play(move)
    return sitting


@pytest.mark.parametrize(
    ("rules", "move", "reason"),
    [
        ("strict", "deal", "column 1 is empty"),
        ("strict", "TH>6", "no card leave a foundation"),
        ("kings", "QS>1", "only a king"),
        ("standard", "JS>2", "JS cannot move: KC does not continue a run from JS"),
        ("standard", "QS>2", "QS does not go on QH, which takes JC or JS"),
        ("standard", "QS>F", "before TS"),
        ("standard", "QH>2", "already in column 2"),
        ("standard", "TC>F", "already on its foundation"),
        ("standard", "9H>1", "9H lies under TH"),
        ("standard", "JH>1", "JH is not face up"),
        ("standard", "JD>1", "JD is not face up"),
        ("standard", "resign", "only when the stock is empty"),
    ],
)
def test_a_refusal_says_why(rules, move, reason):
    with pytest.raises(IllegalMoveError, match=reason):
        Game(GAP, rules).play(move)


def reason_against(move, game):
    with pytest.raises(IllegalMoveError) as refusal:
        game.play(move)
    return str(refusal.value)


@pytest.mark.parametrize("rules", ["standard", "strict", "kings"])
def test_every_illegal_move_has_a_reason_that_hides_the_unseen_cards(rules):
    game, rng = Game(9, rules), random.Random(0)
    while not game.over and len(game.moves) < 30:
        twin = game.redraw(1)
        for move in rng.sample(sorted(set(MOVE_NAMES) - set(game.legal_moves())), 25):
            reasons = {reason_against(move, game), reason_against(move, twin)}
            assert len(reasons) == 1
            assert rules != "standard" or "these rules" not in reasons.pop()
        game.play(rng.choice(game.legal_moves()))


def test_undo_redo_and_restart_survive_quitting(path):
    sitting = sit(path, 7, "kings", "AH>F QD>4 deal")
    sitting.undo()
    sitting = sit(path)
    assert (sitting.title, sitting.game.moves) == ("deal 7, kings rules", ["AH>F", "QD>4"])
    sitting.restart()
    sitting.play("ah>f")  # The move that redo would play keeps the rest.
    sitting.redo()
    assert (sitting.game.moves, sitting.undone) == (["AH>F", "QD>4"], ["deal"])
    sitting.undo()
    sitting.play("deal")
    with pytest.raises(EasthavenError, match="no move to redo"):
        sitting.redo()


@pytest.mark.parametrize("choice", [{"deal": 8}, {"rules": "strict"}, {"deal": 7, "new": True}])
def test_a_replaced_game_is_kept(path, choice):
    sit(path, 7, moves="AH>F")
    sitting = sit(path, **choice)
    assert sitting.game.moves == [] and "save.previous.json" in sitting.greeting
    sitting.new_game()  # An untouched game does not push it out.
    assert sit(sitting.file.previous).game.moves == ["AH>F"]


def test_two_sittings_on_one_file_lose_neither_game(path):
    first = sit(path, 7)
    sit(path, 8, moves="deal")
    first.play("AH>F")
    assert (SaveFile(path).read().deal, SaveFile(first.file.previous).read().deal) == (7, 8)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: "",
        lambda text: "[1]",
        lambda text: text.replace('"version": 1', '"version": 2'),
        lambda text: text.replace("AH>F", "AS>F"),
        lambda text: text.replace('"undone": ""', '"undone": 3'),
        lambda text: text.replace('"rules"', '"rule"'),
        lambda text: text + " " * saves.MAX_BYTES,
    ],
)
def test_a_damaged_save_is_never_overwritten(path, damage):
    sitting = sit(path, 7, moves="AH>F")
    damaged = damage(path.read_text())
    path.write_text(damaged)
    for options in ({}, {"deal": 8}, {"new": True}):
        with pytest.raises(EasthavenError, match="It is untouched"):
            sit(path, **options)
    sitting.play("deal")
    assert sitting.news.startswith("Not saved") and path.read_text() == damaged
    path.unlink()
    sitting.play("deal")
    assert not sitting.news and json.loads(path.read_text())["moves"] == "AH>F deal deal"


def test_a_won_game_is_announced_and_not_resumed(path):
    assert sit(path, TWO_FROM_A_WIN, moves="KS>F KH>F").news == "You won in 2 moves!"
    assert sit(path).greeting.startswith("Started deal")


def test_an_ended_game_names_the_command_that_reviews_it(tmp_path):
    sitting = sit(path := tmp_path / "my $game.json", TWO_FROM_A_WIN, moves="KS>F")
    assert not sitting.review_tip
    sitting.play("KH>F")
    assert shlex.split(sitting.review_tip.partition(": ")[2]) == ["easthaven", "review", str(path)]


def test_a_bad_move_is_offered_nothing_that_would_be_refused(path):
    with pytest.raises(EasthavenError, match="columns are 1 to 7") as caught:
        obey(sit(path, 7), "qd 9")
    assert "resign" not in str(caught.value)


def test_dead_ends(path):
    assert sit(path, STUCK, "strict").news.startswith("Dead end")
    # JH can pass between the black queens for ever, to no purpose.
    shuffling = (
        "foundations: 6C KD 9H 6S / 1: 7C 7S TH QH KH KC / 2: JC QC JH / 3: JS QS / 4: TC TS KS / "
        "5: 8C 8S / 6: 9C / 7: 9S / stock: 0"
    )
    game = Game(shuffling, "strict")
    assert "JH>3" in game.legal_moves() and is_dead_end(game)
    assert not is_dead_end(
        Game(shuffling.replace("JC QC", "[JC] QC").replace("KH KC", "KC KH"), "strict")
    )
    assert not is_dead_end(Game(TWO_FROM_A_WIN)) and not is_dead_end(Game(7))


def spy(observations, masks):
    spy.seen = observations, masks
    return masks.argmax(axis=1)


def test_hints_see_only_the_table_and_never_go_back(path):
    sitting = sit(path, GAP, moves="KS>1", agent="test_play:spy")
    sitting.hint()
    observations, masks = spy.seen
    assert observations.shape == (1, OBSERVATION_SIZE)
    assert decode(observations[0]) == sitting.game.position(reveal=False)
    allowed = {MOVE_NAMES[action] for action in masks[0].nonzero()[0]}
    assert set(sitting.game.legal_moves()) - allowed == {"KS>2"}


def test_hints_go_on_after_the_player_has_gone_in_a_circle(path):
    sitting = sit(path, GAP, moves="KS>1 KS>2 KS>1 JC>F", agent="test_play:spy")
    sitting.hint()
    assert decode(spy.seen[0][0]) == sitting.game.position()
    allowed = {MOVE_NAMES[action] for action in spy.seen[1][0].nonzero()[0]}
    assert set(sitting.game.legal_moves()) - allowed == {"JC>6"}


def test_following_the_hints_wins_a_game(path):
    sitting = sit(path, 0)
    while not sitting.news and len(sitting.game.moves) < 300:
        sitting.play(sitting.hint())
    assert sitting.game.won


@pytest.mark.parametrize("line", ["qd 4", "QD>4", "q♦ to 4", "qd4", "QD -> 4", "qd,4"])
def test_ways_to_type_a_move(path, line):
    sitting = sit(path, 7)
    obey(sitting, line)
    assert sitting.game.moves == ["QD>4"]


def test_a_card_alone_moves_only_where_there_is_no_doubt(path):
    sitting = sit(path, GAP)
    with pytest.raises(EasthavenError, match="choose one of QS>1, QS>5"):
        obey(sitting, "qs")
    obey(sitting, "kh")
    obey(sitting, "jc")
    assert sitting.game.moves == ["KH>1", "JC>F"]


def test_a_game_through_a_real_terminal(path):
    def start(*options):
        arguments = [*COMMAND[1:], "play", "--text", "--agent", "greedy", "--save", str(path)]
        return pexpect.spawn(COMMAND[0], [*arguments, *options], timeout=PATIENCE, encoding="utf-8")

    def talk(terminal, *exchanges):
        for line, answer in exchanges:
            terminal.expect_exact("> ")
            terminal.sendline(line)
            terminal.expect_exact(answer)

    with start("--deal", GAP, "--rules", "strict") as terminal:
        talk(
            terminal,
            ("d", "Not done: column 1 is empty"),
            ("[/bold]", "'[/bold]' is not one move or command"),
            ("help", "restart"),
            ("jc f", "last move: JC>F"),
            ("u", "Took back JC>F"),
            ("r", "Played JC>F again"),
            ("h", "Hint from greedy: "),
        )
        terminal.expect_exact("> ")
        terminal.sendintr()
        terminal.expect_exact("Saved in")
        assert terminal.wait() == 0
    with start() as terminal:
        terminal.expect_exact("Resumed a given position, strict rules, at move 1")
        talk(
            terminal,
            (f"new {format_position(STUCK, ' / ')}", "Dead end"),
            ("rules kings", "kings rules"),
            (f"new {format_position(TWO_FROM_A_WIN, ' / ')}", "Started"),
            ("ks", "KS>F"),
            ("K♥ f", "You won in 2 moves!"),
            ("quit", "Saved in"),
        )
        assert terminal.wait() == 0


def test_a_new_game_stays_at_the_level(path):
    sitting = sit(path, "level2:7")
    sitting.new_game()
    assert sitting.deal.level == 2
