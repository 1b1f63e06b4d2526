"""`chat:MODEL` against a mock server on this machine, and games as chat messages."""

import _thread
import json
import random
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from easthaven_agents import load
from easthaven_env import EasthavenError, evaluate, load_reports
from easthaven_env.text import as_policy

KEY = "sk-not-a-real-key-123"
WORDS = "evaluate", "chat:org/model-1.5:latest", "--deals", "level1:0-19", "--out", "r.json"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        status, body = self.server.answer(request["messages"][0]["content"])
        if status is None:  # The connection drops.
            return
        content = json.dumps(body).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        for header in (headers | self.server.headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def completion(text, finish="stop"):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text},
    }
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def last_allowed(prompt):
    return completion("I play " + prompt.rpartition(" ")[2])


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setattr("easthaven_agents.players.chat._FIRST_PAUSE", 0)
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.request_queue_size, server.requests, server.answer = 64, [], last_allowed
        server.headers = {"retry-after-ms": 1}
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_a_failed_request_is_never_scored_and_the_games_go_on_from_there(run, server):
    expected = evaluate(lambda obs, masks: 417 - masks[:, ::-1].argmax(axis=1), "level1:0-19")
    server.answer = lambda prompt: last_allowed(prompt) if len(server.requests) <= 34 else (500, {})
    assert "(500)" in run(*WORDS, "--transcripts", "t.jsonl", fails=True)
    server.answer, before = last_allowed, len(lines_of("t.jsonl"))
    assert "add --resume" in run.notes[0] and f"{10 * before} prompt tokens" in run.notes[1]
    (printed,) = json.loads(run(*WORDS, "--transcripts", "t.jsonl", "--resume", "--json"))[
        "reports"
    ]
    assert load_reports("r.json")[0].rows == expected.rows
    lines, used = lines_of("t.jsonl"), before + 8
    assert printed["tokens"] == {"requests": used, "prompt": 10 * used, "completion": 2 * used}
    assert json.loads(run(*WORDS, "--resume", "--json"))["reports"] == [printed]
    assert len(lines) == used and lines[-1]["messages"][1]["content"] == "I play resign"
    assert {request["model"] for request in server.requests} == {"org/model-1.5:latest"}


def test_a_stopped_exam_goes_on_and_counts_the_replies_of_every_run(run, server):
    words = "exam", "chat:m,concurrency=1", "--questions", 4, "--out", "e.json", "--json"
    server.answer = lambda prompt: completion("Hm.") if len(server.requests) <= 8 else (400, {})
    assert "(400)" in run(*words, fails=True)  # Two were finished, and two had had a reply.
    server.answer = lambda prompt: completion("Hm", "length")
    for _ in range(2):  # From the journal, and then from the results.
        (printed,) = json.loads(run(*words, "--resume"))["results"]
        assert printed["replies"] == {"accepted": 0, "no answer": 8, "cut off": 6}
        assert (printed["finishes"], printed["refused_share"]) == ({"stop": 8, "length": 6}, 1)


def test_a_report_counts_only_its_own_replies(server):
    agent = load("chat:m")
    first, second = evaluate(agent, "level1:0"), evaluate(agent, "level1:0")
    assert first.usage == second.usage and first.usage["replies"] == {"accepted": first.steps}


@pytest.fixture
def hang(server):
    """`hang(then)` makes the server hang after 32 replies, and call `then` as it begins to."""
    released, once, gave_up = threading.Event(), threading.Lock(), []

    def answer(then, prompt):
        if len(server.requests) <= 32:
            return last_allowed(prompt)
        if once.acquire(blocking=False):
            then()
        gave_up.append(not released.wait(120))
        return (400, {}) if gave_up[-1] else (None, None)

    yield lambda then: setattr(server, "answer", lambda prompt: answer(then, prompt))
    released.set()
    assert not any(gave_up), "the stop waited for the server"


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
@pytest.mark.parametrize(
    "words", [("evaluate", "--deals", "level1:0-39"), ("exam", "--questions", "40")]
)
def test_ctrl_c_waits_for_no_request_and_keeps_the_finished_games(run, server, hang, words):
    words = *words, "chat:m,concurrency=1", "--out", "r.json", "--json"
    hang(lambda: process.send_signal(signal.SIGINT))
    process = subprocess.Popen([sys.executable, "-m", "easthaven_experiments", *words])
    assert process.wait() == 130
    server.answer = last_allowed
    resumed, asked = json.loads(run(*words, "--resume")), len(server.requests) - 33
    assert (resumed.get("reports") or resumed["results"])[0]["tokens"]["requests"] == 32 + asked
    run(*words, "--overwrite")
    whole = len(server.requests) - 33 - asked
    assert whole - 32 <= asked < whole - 24  # Only the two games under way are begun again.


def test_an_interrupt_that_wakes_no_wait_is_noticed(server, hang):
    hang(_thread.interrupt_main)  # As Ctrl-C on Windows.
    with pytest.raises(KeyboardInterrupt) as stop:
        evaluate(load("chat:m,concurrency=1"), "level1:0-39")
    assert stop.value.finished.games >= 12


def test_several_requests_are_in_flight_and_options_reach_the_server(run, server):
    together = threading.Barrier(4, timeout=30)

    def answer(prompt):
        together.wait()
        return completion("Dealing is one option, so deal", finish="length")

    server.answer = answer
    printed = run("evaluate", "chat:m,concurrency=4,max_tokens=9,temperature=0.5", "--deals", "0-3")
    assert re.search(r"Reply tokens.* 12 +120 +24", printed, re.S)
    assert (server.requests[0]["max_tokens"], server.requests[0]["temperature"]) == (9, 0.5)
    assert "cut off" in server.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {"error": {"message": f"Bad key {KEY}"}}), "refused the key"),
        (
            (404, {"error": {"message": f"No such model\nfor {KEY}"}}),
            "model org/model-1.5:latest .404.: No such",
        ),
        ((200, {"error": {"message": "Out of credit"}}), "reported an error: Out of credit"),
        ((429, {"error": {"code": "insufficient_quota", "message": "Pay"}}), "429.: Pay"),
        ((400, {"error": {"message": "The context is 99 tokens"}}), "400.: The context is 99"),
        ((403, {"error": {"message": "Not in your region"}}), "403.: Not in your region"),
        ((200, {"choices": [{"error": {"code": 402, "message": "Pay"}}]}), "an error: Pay"),
        (completion("deal", "content_filter"), "keeps ending its replies with .content_filter"),
        ((200, {"choices": []}), "no chat completion"),
        ((200, "a web page"), "no chat completion"),
    ],
)
def test_a_server_that_refuses_gets_one_line_without_the_key(run, server, answer, cause):
    server.answer = lambda prompt: answer
    error = run(*WORDS, fails=True)
    assert re.search(cause, error) and KEY not in error and not any(Path().iterdir())


def test_no_file_holds_the_key_even_if_the_server_repeats_it(run, server):
    server.answer = lambda prompt: completion(f"Your key is {KEY}")
    printed = run(*WORDS, "--transcripts", "t.jsonl")
    assert KEY not in printed + "".join(path.read_text() for path in Path().iterdir())


def test_an_absent_server_and_bad_requests_get_one_line(run, server, monkeypatch):
    assert "concurrency" in run(*WORDS, "--jobs", 2, fails=True)
    assert "sets stream itself" in run("evaluate", "chat:m,stream=true", fails=True)
    assert "chat:MODEL" in run("evaluate", "greedy", "--transcripts", "t.jsonl", fails=True)
    assert "not JSON" in run("evaluate", "chat:m,temperature=1e999", fails=True)
    for name, bad in ("API_KEY", "a\nb"), ("API_KEY", "“a”"), ("BASE_URL", "127.0.0.1:1/v1"):
        with monkeypatch.context() as changed, pytest.raises(EasthavenError, match=name):
            changed.setenv(f"OPENAI_{name}", bad)
            load("chat:m")
    with socket.socket() as ours:  # Bound, so that the port is nobody else's, but not listening.
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "OPENAI_BASE_URL", f"http://me:{KEY}@127.0.0.1:{ours.getsockname()[1]}/v1"
        )
        error = run(*WORDS, fails=True)
    assert "cannot reach the server at 127.0.0.1" in error and KEY not in error


def test_a_dataset_of_messages_teaches_the_agents_games(run):
    run("dataset", "greedy", "games.jsonl", "--deals", "level1:0-2", "--rules", "kings")
    taught = {
        line["messages"][0]["content"]: line["messages"][1]["content"]
        for line in lines_of("games.jsonl")
    }
    pupil = as_policy(lambda prompts: [taught[prompt] for prompt in prompts])
    assert (
        evaluate(pupil, "level1:0-2", "kings").rows
        == evaluate(load("greedy"), "level1:0-2", "kings").rows
    )
    assert "--overwrite" in run("dataset", "greedy", "games.jsonl", fails=True)


def test_an_unsound_server_gives_the_same_games_as_a_sound_one(server):
    sound, tries = evaluate(load("chat:m"), "level1:0-99"), Counter()
    faults = [(429, {}), (503, {}), (408, {}), (None, None), (200, {"choices": []})]
    faults += [(200, {"error": "overloaded"}), (200, {"error": {"code": 429}})]
    faults += [completion("resign", finish) for finish in ("abort", "content_filter", "error")]

    def answer(prompt):
        tries[prompt] += 1  # So that the faults do not depend on the order of the threads.
        rng = random.Random(f"{tries[prompt]} {prompt}")
        return rng.choice([*faults, *[last_allowed(prompt)] * 12])

    server.answer = answer
    unsound = evaluate(load("chat:m"), "level1:0-99")
    assert unsound.rows == sound.rows and not sound.illegal_moves
    assert unsound.usage["finishes"].keys() == {"stop", "abort", "content_filter", "error"}


@pytest.mark.parametrize("finish", ["length", "model_length", "repetition", "MAX_TOKENS"])
def test_a_reply_that_the_model_did_not_end_is_refused(server, finish):
    server.answer = lambda prompt: completion(r"\boxed{deal}", finish)
    assert evaluate(load("chat:m"), [0]).usage["replies"] == {"accepted": 0, "cut off": 3}


def test_reasoning_and_a_refusal_are_no_answer(run, server):
    message = {"content": None, "reasoning": "deal", "reasoning_content": "deal", "refusal": "No."}
    server.answer = lambda prompt: (200, {"choices": [{"message": message}]})
    printed = run("evaluate", "chat:m", "--deals", "0", "--json", "--transcripts", "t.jsonl")
    assert json.loads(printed)["reports"][0]["replies"] == {"accepted": 0, "no answer": 3}
    assert lines_of("t.jsonl")[0]["messages"][1]["content"] == "No."


def test_the_timeout_is_the_agents_own(server, hang):
    hang(lambda: None)
    server.requests += [{}] * 32
    agent = load("chat:m,timeout=0.02")
    with pytest.raises(EasthavenError, match="timeout=SECONDS"):
        evaluate(agent, [0])
    assert agent.identity() == load("chat:m").identity()


@pytest.fixture
def waits(monkeypatch):
    """Waits of ten seconds or more are listed here, and skipped."""
    waits, wait = [], threading.Event.wait

    def skipping(event, seconds=None):
        return waits.append(seconds) if (seconds or 0) >= 10 else wait(event, seconds)

    monkeypatch.setattr(threading.Event, "wait", skipping)
    return waits


@pytest.mark.parametrize(
    "form", [str, "{}.0".format, lambda seconds: formatdate(time.time() + seconds, usegmt=True)]
)
def test_a_rate_limit_is_waited_out_as_told_unless_that_is_too_long(server, waits, form):
    server.answer = lambda prompt: last_allowed(prompt) if waits else (429, {})
    server.headers = {"retry-after": form(86400)}
    with pytest.raises(EasthavenError, match="429"):
        evaluate(load("chat:m"), "level1:0")
    server.headers = {"retry-after": form(900)}
    with pytest.warns(UserWarning, match="waiting for a rate limit"):
        evaluate(load("chat:m"), "level1:0")
    assert waits == [pytest.approx(900, abs=100)]


def test_a_long_rate_limit_is_tried_less_and_less_often(server, waits, monkeypatch):
    monkeypatch.setattr("easthaven_agents.players.chat._FIRST_PAUSE", 5)
    server.answer = lambda prompt: last_allowed(prompt) if len(waits) == 20 else (429, {})
    with pytest.warns(UserWarning, match="waiting for a rate limit"):
        assert evaluate(load("chat:m"), "level1:0").illegal_moves == 0
    assert waits == [10, 20, 40] + [60] * 17


def test_the_servers_own_options_and_content_in_parts(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\r")
    thought = {"type": "thinking", "thinking": "resign"}
    server.answer = lambda prompt: completion(
        [thought, {"type": "text", "text": prompt.split()[-1]}]
    )
    agent = load('chat:m,reasoning_effort=low,extra_body={"top_k": 5, "Stop": "X"},concurrency=2')
    assert evaluate(agent, "level1:0").illegal_moves == 0
    assert (
        server.requests[0].items() >= {"reasoning_effort": "low", "top_k": 5, "Stop": "X"}.items()
    )
    assert load("chat:m,concurrency=1").identity() == load("chat:m").identity() != agent.identity()


@pytest.mark.parametrize("words", [("evaluate", "--deals", "0"), ("exam", "--questions", 1)])
def test_the_summary_says_why_replies_were_refused(run, server, words):
    bad = ["Hm.", "Hm?", "<think>deal", r"\boxed{move}", r"\boxed{deal} or \boxed{resign}", "KS>9"]
    script = [completion("deal", "length"), *map(completion, bad)]
    server.answer = lambda prompt: (
        script[len(server.requests) - 1] if len(server.requests) <= 7 else last_allowed(prompt)
    )
    printed = json.loads(run(*words, "chat:m,max_refusals=8", "--json"))
    (entry,), accepted = printed.get("reports") or printed["results"], len(server.requests) - 7
    causes = "cut off", "unfinished reasoning", "not a move", "several answers", "not allowed"
    assert entry["replies"] == {"accepted": accepted, "no answer": 2} | dict.fromkeys(causes, 1)
    assert entry["refused_share"] == 7 / (7 + accepted) and entry["illegal_moves"] == 7
    server.answer = lambda prompt: completion("Hm.")
    assert re.search(
        r"Refused +Accepted +No answer\n.*\n.* 100.0% +0 +3\n", run(*words, "chat:m") + "\n"
    )
