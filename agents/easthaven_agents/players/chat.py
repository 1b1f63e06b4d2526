"""`chat:MODEL`: a language model behind any OpenAI-compatible server."""

import json
import os
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from multiprocessing import TimeoutError as NotYetError
from multiprocessing.pool import ThreadPool
from typing import Any

from easthaven_env import EasthavenError
from easthaven_env._util.checks import brief, real_number, require, whole_number
from easthaven_env.evaluation.policies import BuiltInPolicy
from easthaven_env.text import as_policy
from easthaven_env.text.prompts import chat_line
from easthaven_env.text.replies import CutOff

_WHOLE = "stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call"
_CUT_OFF = "length", "model_length", "max_tokens", "model_context_window_exceeded", "repetition"
_TRIES, _FIRST_TRIES = 12, 3  # For a server's failure. The client's own retries come within each.
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_WAIT = 0.02, 60, 1800  # Seconds.
_WAKE_SECONDS = 0.2  # On Windows, a wait with no timeout is deaf to Ctrl-C.


class _ServerError(Exception):
    """A response that is no answer of the model's. An error inside it may give a status."""

    def __init__(self, message: str, error: Any = None) -> None:
        super().__init__(message)
        self.code = error.get("code") if isinstance(error, dict) else None
        self.status_code = self.code if self.code in range(400, 600) else None


class ChatAgent(BuiltInPolicy):
    """Its reports count its tokens and replies, and `transcript` gets each exchange.

    Options that are not the agent's own go into each request.
    """

    def __init__(
        self,
        model: str,
        concurrency: int = 8,
        show_moves: bool = True,
        max_refusals: int = 3,
        timeout: float = 600,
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
        try:
            json.dumps(self._options, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise EasthavenError(f"{self.name} has an option that is not JSON: {error}") from None
        self._policy = as_policy(self._complete, show_moves=show_moves, max_refusals=max_refusals)
        self._playing = {"show_moves": bool(show_moves), "max_refusals": int(max_refusals)}
        self._openai = require("openai", "chat")
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not key and not os.environ.get("OPENAI_BASE_URL"):
            raise EasthavenError(f"{self.name} needs OPENAI_BASE_URL, OPENAI_API_KEY or both")
        if not (key.isascii() and key.isprintable()):
            raise EasthavenError("OPENAI_API_KEY holds a line break or a character outside ASCII")
        limits = self._openai.Timeout(real_number("timeout", timeout, 0.001, 10**6), connect=5)
        try:
            self._client = self._openai.OpenAI(api_key=key or "not-needed", timeout=limits)
        except Exception as error:  # Its HTTP library's own kind.
            raise EasthavenError(f"OPENAI_BASE_URL is no address: {type(error).__name__}") from None
        if self._client.base_url.scheme not in ("http", "https"):
            raise EasthavenError("OPENAI_BASE_URL must start with http:// or https://")
        self.transcript: Callable[[bytes], object] | None = None
        self.max_games = 2 * self.concurrency  # A stop loses the paid moves of games under way.
        self._noting = threading.Lock()
        self.refresh()

    def __call__(self, observations: Any, masks: Any) -> Any:
        return self._policy(observations, masks)

    def identity(self) -> dict[str, Any]:
        """What can change a result. The server's address and the concurrency do not."""
        return {"model": self._model, "options": self._options} | self._playing

    def refresh(self) -> None:
        self.tokens = Counter(requests=0, prompt=0, completion=0)
        self.finishes: Counter[str] = Counter()
        vars(self._policy)["replies"].clear()

    def usage(self) -> dict[str, dict[str, int]]:
        """Tokens and finish reasons as the server reports them, and how the replies were read."""
        replies = {"accepted": 0} | vars(self._policy)["replies"]
        with self._noting:
            return {"tokens": {**self.tokens}, "finishes": {**self.finishes}, "replies": replies}

    def __reduce__(self) -> Any:
        raise EasthavenError(f"{self.name} takes no jobs or ray; raise its option concurrency")

    def _complete(self, prompts: list[str]) -> list[str]:
        stopped, replies = threading.Event(), list[tuple[int, str]]()
        # Unlike an executor's, these threads do not keep a stopped program waiting.
        with ThreadPool(min(self.concurrency, len(prompts))) as pool:
            try:
                asked = pool.imap_unordered(partial(self._ask, stopped), enumerate(prompts))
                while len(replies) < len(prompts):
                    with suppress(NotYetError):
                        replies.append(asked.next(_WAKE_SECONDS))
                return [reply for _, reply in sorted(replies)]
            finally:
                stopped.set()

    def _ask(self, stopped: threading.Event, task: tuple[int, str]) -> tuple[int, str]:
        """What still fails after many tries stops the evaluation, and is never scored."""
        failures, pause, deadline = 0, _FIRST_PAUSE, time.monotonic() + _LONGEST_WAIT
        while True:
            try:
                return task[0], self._request(task[1])
            except (self._openai.OpenAIError, _ServerError) as error:
                status = getattr(error, "status_code", None)
                if status:
                    tries = _TRIES if status >= 500 or status in (408, 409) else 1
                else:  # A server that has never answered is more likely absent than busy.
                    tries = _TRIES if self.tokens["requests"] else _FIRST_TRIES
                pause = min(2 * pause, _LONGEST_PAUSE)
                wait, failure = max(pause, _asked_wait(error)), self._failure(error)
                is_limit = status == 429 and getattr(error, "code", None) != "insufficient_quota"
                failures += not is_limit
                if (failures >= tries and not is_limit) or time.monotonic() + wait > deadline:
                    raise EasthavenError(failure) from None  # The cause may hold the key.
                if wait >= _LONGEST_PAUSE:
                    warnings.warn(
                        f"waiting for a rate limit or a busy server ({status})", stacklevel=1
                    )
                if stopped.wait(wait):
                    raise EasthavenError(failure) from None

    def _request(self, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        try:
            response = self._client.chat.completions.create(
                model=self._model, messages=messages, extra_body=self._options
            )
            error = getattr(response, "error", None) or getattr(response.choices[0], "error", None)
            if error:
                raise _ServerError(f"reported an error: {_message(error)}", error)
            choice = response.choices[0]
            finish, text = str(choice.finish_reason or "stop").lower(), choice.message.content
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if part["type"] == "text")
            text = "" + (text or choice.message.refusal or "")
            parts = "prompt", "completion"
            counts = {
                part: int(getattr(response.usage, f"{part}_tokens", 0) or 0) for part in parts
            }
        except (AttributeError, LookupError, TypeError, ValueError):
            raise _ServerError("sent what is no chat completion; check OPENAI_BASE_URL") from None
        with self._noting:
            self.tokens.update(counts, requests=1)
            self.finishes[finish] += 1
            if self.transcript:
                more = {"agent": self.name, "tokens": counts, "finish_reason": finish}
                self.transcript(chat_line(prompt, self._redacted(text), **more))
        if finish not in (*_WHOLE, *_CUT_OFF):
            raise _ServerError(f"keeps ending its replies with {brief(finish)}")
        return CutOff(text) if finish in _CUT_OFF else text

    def _redacted(self, text: str) -> str:
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text  # Shorter ones are dummies.

    def _failure(self, error: Exception) -> str:
        url = self._client.base_url
        server = f"the server at {url.host}" + f":{url.port}" * bool(url.port)
        if isinstance(error, self._openai.APITimeoutError):
            return f"{server} did not answer in time; for a slow model, add ,timeout=SECONDS"
        if isinstance(error, self._openai.APIConnectionError):
            return f"cannot reach {server}; start it, or check OPENAI_BASE_URL"
        if not isinstance(error, self._openai.APIStatusError):
            return f"{server} {self._redacted(str(error))[:200]}"
        if error.status_code == 401:
            return f"{server} refused the key (401); check OPENAI_API_KEY"
        said = " ".join(self._redacted(_message(error.body)).split())[:200]
        refused = f"{server} refused the request for the model {self._model}"
        return f"{refused} ({error.status_code}): {said}"


def _message(body: Any) -> str:
    return str(body.get("message", body) if isinstance(body, dict) else body)


def _asked_wait(error: Exception) -> float:
    """Seconds. The client declines to wait as long as some servers ask."""
    asked = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    with suppress(ValueError):
        return float(asked)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(asked).timestamp() - time.time()
    return 0
