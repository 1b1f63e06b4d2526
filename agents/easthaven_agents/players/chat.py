"""`chat:MODEL`: a language model behind any OpenAI-compatible server."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from easthaven_env import EasthavenError
from easthaven_env._util.checks import real_number, require, whole_number
from easthaven_env.evaluation.policies import BuiltInPolicy
from easthaven_env.text import as_policy
from easthaven_env.text.prompts import chat_line
from easthaven_env.text.replies import CutOff


class ChatAgent(BuiltInPolicy):
    """`tokens` counts what the server has reported, and `transcript` gets every exchange."""

    def __init__(
        self,
        model: str,
        concurrency: int = 8,
        temperature: float | None = None,
        max_tokens: int | None = None,
        show_moves: bool = True,
        max_refusals: int = 3,
    ) -> None:
        self.name, self._request = f"chat:{model}", dict[str, Any](model=model)
        self.concurrency = whole_number("concurrency", concurrency, 1, 1024)
        if temperature is not None:
            self._request["temperature"] = real_number("temperature", temperature, 0, 2)
        if max_tokens is not None:
            self._request["max_tokens"] = whole_number("max_tokens", max_tokens, 1, 10**7)
        self._policy = as_policy(self._complete, show_moves=show_moves, max_refusals=max_refusals)
        self._playing = {"show_moves": bool(show_moves), "max_refusals": int(max_refusals)}
        self._openai = require("openai", "chat")
        key = os.environ.get("OPENAI_API_KEY")
        if not key and not os.environ.get("OPENAI_BASE_URL"):
            raise EasthavenError(f"{self.name} needs OPENAI_BASE_URL, OPENAI_API_KEY or both")
        try:
            self._client = self._openai.OpenAI(api_key=key or "not-needed")
        except Exception as error:  # Its HTTP library's own kind.
            raise EasthavenError(f"OPENAI_BASE_URL is no address: {type(error).__name__}") from None
        self.tokens = Counter(requests=0, prompt=0, completion=0)
        self.transcript: Callable[[bytes], object] | None = None
        self.max_games = 2 * self.concurrency  # A stop loses the paid moves of games under way.

    def __call__(self, observations: Any, masks: Any) -> Any:
        return self._policy(observations, masks)

    def identity(self) -> dict[str, Any]:
        """What can change a result. The server's address and the concurrency do not."""
        return self._request | self._playing

    def __reduce__(self) -> Any:
        raise EasthavenError(f"{self.name} takes no jobs or ray; raise its option concurrency")

    def _complete(self, prompts: list[str]) -> list[str]:
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            asked = {pool.submit(self._ask, prompt): prompt for prompt in prompts}
            for future in as_completed(asked):
                self._note(asked[future], *future.result())
            return [future.result()[0] for future in asked]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _note(self, prompt: str, reply: str, usage: Any) -> None:
        counts = {
            part: getattr(usage, f"{part}_tokens", 0) or 0 for part in ("prompt", "completion")
        }
        self.tokens.update(counts, requests=1)
        if self.transcript:
            self.transcript(
                chat_line(prompt, self._redacted(reply), agent=self.name, tokens=counts)
            )

    def _redacted(self, text: str) -> str:
        key = self._client.api_key
        return text.replace(key, "[key]") if len(key) >= 8 else text  # Shorter ones are dummies.

    def _ask(self, prompt: str) -> tuple[str, Any]:
        """The client retries. What still fails stops the evaluation, and is never scored."""
        messages = [{"role": "user", "content": prompt}]
        try:
            response = self._client.chat.completions.create(messages=messages, **self._request)
            choice = response.choices[0]
            text = choice.message.content or ""
            if not isinstance(text, str) or choice.finish_reason == "error":
                raise ValueError
        except (
            self._openai.OpenAIError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise EasthavenError(self._failure(error)) from None  # The cause may hold the key.
        return CutOff(text) if choice.finish_reason == "length" else text, response.usage

    def _failure(self, error: Exception) -> str:
        url = self._client.base_url
        server = f"the server at {url.host}" + f":{url.port}" * bool(url.port)
        if isinstance(error, self._openai.APITimeoutError):
            return f"{server} did not answer in time"
        if isinstance(error, self._openai.APIConnectionError):
            return f"cannot reach {server}; start it, or check OPENAI_BASE_URL"
        if not isinstance(error, self._openai.APIStatusError):
            return f"{server} sent something that is no chat completion; check OPENAI_BASE_URL"
        if error.status_code in (401, 403):
            return f"{server} refused the key ({error.status_code}); check OPENAI_API_KEY"
        body = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        said = " ".join(self._redacted(str(body)).split())[:200]
        model = self._request["model"]
        return f"{server} refused the request for the model {model} ({error.status_code}): {said}"
