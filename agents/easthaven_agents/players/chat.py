"""`chat:MODEL`: a language model behind any OpenAI-compatible server."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any

from easthaven_env import EasthavenError
from easthaven_env._util.checks import brief, require, whole_number
from easthaven_env.evaluation.policies import BuiltInPolicy
from easthaven_env.text import as_policy
from easthaven_env.text.prompts import chat_line
from easthaven_env.text.replies import CutOff

_WHOLE = None, "stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls"
_CUT_OFF = "length", "model_length", "max_tokens"
_TRIES = 12  # For a server's failure. The client's own retries come within each.
_FIRST_PAUSE, _LONGEST_WAIT = 0.02, 1800  # Seconds.


class _ServerError(Exception):
    """A response that is no answer of the model's."""


class ChatAgent(BuiltInPolicy):
    """`usage()` counts its tokens and replies, and `transcript` gets each exchange.

    Options that are not the agent's own go into each request.
    """

    def __init__(
        self,
        model: str,
        concurrency: int = 8,
        show_moves: bool = True,
        max_refusals: int = 3,
        extra_body: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.name, self._model = f"chat:{model}", model
        self.concurrency = whole_number("concurrency", concurrency, 1, 1024)
        if not isinstance(extra_body, dict | None):
            raise EasthavenError(f"extra_body must be a JSON object, not {brief(extra_body)}")
        self._options = options | (extra_body or {})
        if ours := self._options.keys() & {"model", "messages", "stream", "n"}:
            raise EasthavenError(f"{self.name} sets {min(ours)} itself")
        self._policy = as_policy(self._complete, show_moves=show_moves, max_refusals=max_refusals)
        self._playing = {"show_moves": bool(show_moves), "max_refusals": int(max_refusals)}
        self._openai = require("openai", "chat")
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not key and not os.environ.get("OPENAI_BASE_URL"):
            raise EasthavenError(f"{self.name} needs OPENAI_BASE_URL, OPENAI_API_KEY or both")
        try:
            self._client = self._openai.OpenAI(api_key=key or "not-needed")
        except Exception as error:  # Its HTTP library's own kind.
            raise EasthavenError(f"OPENAI_BASE_URL is no address: {type(error).__name__}") from None
        self.tokens = Counter(requests=0, prompt=0, completion=0)
        self.finishes: Counter[str] = Counter()
        self.transcript: Callable[[bytes], object] | None = None
        self.max_games = 2 * self.concurrency  # A stop loses the paid moves of games under way.
        self._noting = threading.Lock()

    def __call__(self, observations: Any, masks: Any) -> Any:
        return self._policy(observations, masks)

    def identity(self) -> dict[str, Any]:
        """What can change a result. The server's address and the concurrency do not."""
        return {"model": self._model, "options": self._options} | self._playing

    def usage(self) -> dict[str, Any]:
        """Tokens and finish reasons as the server reports them, and how the replies were read."""
        replies = vars(self._policy)["replies"]
        refused = (replies.total() - replies["accepted"]) / max(replies.total(), 1)
        counts = {"tokens": self.tokens, "finishes": self.finishes, "replies": replies}
        return {name: dict(count) for name, count in counts.items()} | {"refused_share": refused}

    def __reduce__(self) -> Any:
        raise EasthavenError(f"{self.name} takes no jobs or ray; raise its option concurrency")

    def _complete(self, prompts: list[str]) -> list[str]:
        stopped = threading.Event()
        # Unlike an executor's, these threads do not keep a stopped program waiting.
        with ThreadPool(min(self.concurrency, len(prompts))) as pool:
            try:
                asked = pool.imap_unordered(partial(self._ask, stopped), enumerate(prompts))
                return [reply for _, reply in sorted(asked)]
            finally:
                stopped.set()

    def _ask(self, stopped: threading.Event, task: tuple[int, str]) -> tuple[int, str]:
        """What still fails after many tries stops the evaluation, and is never scored."""
        failures, began = 0, time.monotonic()
        while True:
            try:
                return task[0], self._request(task[1])
            except (self._openai.OpenAIError, _ServerError) as error:
                status = getattr(error, "status_code", None)
                failures += status != 429
                # A server that has never answered is more likely absent than busy.
                may_pass = status >= 500 if status else self.tokens["requests"] > 0
                is_limit = status == 429 and getattr(error, "code", None) != "insufficient_quota"
                has_time = failures < _TRIES and time.monotonic() - began < _LONGEST_WAIT
                if not ((may_pass or is_limit) and has_time) or stopped.wait(
                    _pause(error, failures)
                ):
                    raise EasthavenError(self._failure(error)) from None  # It may hold the key.

    def _request(self, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        try:
            response = self._client.chat.completions.create(
                model=self._model, messages=messages, extra_body=self._options
            )
            if error := getattr(response, "error", None):
                raise _ServerError(f"reported an error: {_message(error)}")
            finish, text = response.choices[0].finish_reason, response.choices[0].message.content
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if part["type"] == "text")
            text = "" + (text or "")
        except (AttributeError, LookupError, TypeError, ValueError):
            raise _ServerError("sent what is no chat completion; check OPENAI_BASE_URL") from None
        self._note(prompt, text, finish, response.usage)
        if finish not in (*_WHOLE, *_CUT_OFF):
            raise _ServerError(f"keeps ending its replies with {brief(finish)}")
        return CutOff(text) if finish in _CUT_OFF else text

    def _note(self, prompt: str, reply: str, finish: str | None, usage: Any) -> None:
        counts = {
            part: getattr(usage, f"{part}_tokens", 0) or 0 for part in ("prompt", "completion")
        }
        with self._noting:
            self.tokens.update(counts, requests=1)
            self.finishes[finish or "stop"] += 1
            if self.transcript:
                more = {"agent": self.name, "tokens": counts, "finish_reason": finish}
                self.transcript(chat_line(prompt, self._redacted(reply), **more))

    def _redacted(self, text: str) -> str:
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text  # Shorter ones are dummies.

    def _failure(self, error: Exception) -> str:
        url = self._client.base_url
        server = f"the server at {url.host}" + f":{url.port}" * bool(url.port)
        if isinstance(error, self._openai.APITimeoutError):
            return f"{server} did not answer in time"
        if isinstance(error, self._openai.APIConnectionError):
            return f"cannot reach {server}; start it, or check OPENAI_BASE_URL"
        if not isinstance(error, self._openai.APIStatusError):
            return f"{server} {self._redacted(str(error))[:200]}"
        if error.status_code in (401, 403):
            return f"{server} refused the key ({error.status_code}); check OPENAI_API_KEY"
        said = " ".join(self._redacted(_message(error.body)).split())[:200]
        refused = f"{server} refused the request for the model {self._model}"
        return f"{refused} ({error.status_code}): {said}"


def _message(body: Any) -> str:
    return str(body.get("message", body) if isinstance(body, dict) else body)


def _pause(error: Exception, failures: int) -> float:
    """Seconds. The client declines to wait as long as some servers ask."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    asked = headers.get("retry-after", "")
    return min(float(asked), _LONGEST_WAIT) if asked.isdecimal() else _FIRST_PAUSE * 2**failures
