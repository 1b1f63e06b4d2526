"""The Inspect tasks of the installed package score a model as our own commands do."""

import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log

from easthaven_env import EasthavenError
from easthaven_env.text import inspect_tasks

MODEL = "--model", "openai-api/mock/scripted"


def scripted(prompt):
    """Mostly a fair move, but sometimes prose, or a move that is cut off."""
    rng, moves = random.Random(prompt), prompt.rpartition("Allowed moves: ")[2].split()
    move = rng.choice([move for move in moves if move.endswith("F")] or moves)
    odd = [("Let me see.", "stop"), (move, "length")]
    return rng.choice([(f"\\boxed{{{move}}}", "stop")] * 18 + odd)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (message,) = request["messages"]
        text, finish = self.server.answer(message["content"])
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        body = {"model": "scripted", "choices": [choice | {"finish_reason": finish}]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, socket.socket() as closed:
        server.answer = scripted
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in "OPENAI", "MOCK":
            monkeypatch.setenv(f"{name}_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
            monkeypatch.setenv(f"{name}_API_KEY", "not-needed")
        closed.bind(("127.0.0.1", 0))  # Inspect's mock model would download a tokenizer.
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("PYTHONPATH", raising=False)
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def run(program, *words):
    command = [Path(sys.executable).with_name(program), *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=900).stdout


def inspect(name, *words):
    print(run("inspect", "eval", f"easthaven_env/{name}", "--display", "plain", *words).decode())
    return read_eval_log(max(Path("logs").glob("*.eval"), key=os.path.getmtime))


def metrics(log):
    assert log.status == "success", log.error
    return {name: one.value for score in log.results.scores for name, one in score.metrics.items()}


def test_the_mock_model_takes_the_exam():
    found = metrics(inspect("exam", "--model", "mockllm/model", "--limit", "3"))
    assert (found["accuracy"], found["refused_share"]) == (0, 1)


def test_the_exam_has_the_same_answers_and_score():
    log = inspect("exam", *MODEL, "-T", "questions=30")
    words = "exam", "chat:scripted", "--questions", "30", "--out", "r.json", "--json"
    (ours,) = json.loads(run("easthaven", *words))["results"]
    rows = json.loads(Path("r.json").read_text())["results"][0]["rows"]
    scores = {sample.id: sample.scores["passed"] for sample in log.samples}
    expected = {row["question"]: (row["passed"], row["moves"]) for row in rows}
    assert {number: (one.value, one.answer) for number, one in scores.items()} == expected
    assert 0 < ours["score"] < 1 and ours["replies"]["cut off"] and ours["replies"]["no answer"]
    assert list(metrics(log).values()) == [ours["score"], *ours["interval"], ours["refused_share"]]

    log = inspect("exam", *MODEL, "-T", "questions=30", "-T", "level=4", "--epochs", "2")
    level = ours["levels"]["4"]
    assert list(metrics(log).values())[:3] == [level["score"], *level["interval"]]


def test_games_have_the_same_moves_and_score():
    deals, task = "validation[:6]", {"level": 1, "rules": "kings"}
    named = [word for name, value in task.items() for word in ("-T", f"{name}={value}")]
    log = inspect("games", *MODEL, "-T", f"deals={deals}", *named)
    named = [f"--{name}={value}" for name, value in task.items()]
    words = "evaluate", "chat:scripted", "--deals", deals, *named, "--out", "r.json", "--json"
    (ours,) = json.loads(run("easthaven", *words))["reports"]
    rows = json.loads(Path("r.json").read_text())["reports"][0]["rows"]
    scores = {sample.id: sample.scores["won"] for sample in log.samples}
    expected = {row["deal"]: (row["won"], row["moves"]) for row in rows}
    assert {deal: (one.value, one.answer) for deal, one in scores.items()} == expected
    assert 0 < ours["win_rate"] < 1
    figures = [ours["win_rate"], *ours["interval"], ours["refused_share"]]
    assert list(metrics(log).values()) == figures


def test_a_servers_failure_is_tried_again_and_never_scored(server):
    replies = [("deal", "stop"), ("no", "content_filter"), ("no", "abort")]
    server.answer = lambda prompt: replies.pop()
    assert metrics(inspect("exam", *MODEL, "-T", "questions=1"))["refused_share"] == 0
    server.answer = lambda prompt: ("deal", "content_filter")
    log = inspect("exam", *MODEL, "-T", "questions=1")
    assert log.status == "error" and "content_filter" in log.error.message
    assert "policy's own code" not in log.error.traceback


def test_a_game_that_a_limit_stops_is_lost(server):
    server.answer = lambda prompt: time.sleep(0.5) or scripted(prompt)
    log = inspect("games", *MODEL, "-T", "deals=7", "--time-limit", "4")
    assert metrics(log)["accuracy"] == 0 and log.samples[0].limit.type == "time"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("games", {"deals": "train"}, "endless"),
        ("games", {"level": 6}, "level"),
        ("games", {"max_refusals": 0}, "max_refusals"),
        ("exam", {"questions": 2001}, "questions"),
        ("exam", {"level": 0}, "level"),
        ("exam", {"reveal": "no"}, "reveal"),
    ],
)
def test_a_bad_argument_is_refused_before_any_request(name, arguments, message):
    with pytest.raises(EasthavenError, match=message):
        getattr(inspect_tasks, name)(**arguments)
