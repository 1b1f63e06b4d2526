"""What `easthaven evaluate` does only for `chat:MODEL` agents."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from easthaven_agents.players.chat import ChatAgent
from easthaven_env import EasthavenError
from easthaven_env._util.files import refuse_stored, writing
from easthaven_experiments.cli.common import check_output


def _among(policies: list[Any]) -> list[ChatAgent]:
    return [policy for policy in policies if isinstance(policy, ChatAgent)]


def check(policies: list[Any], transcripts: Path | None, may_exist: bool, workers: bool) -> None:
    if workers and (chats := _among(policies)):
        raise EasthavenError(f"{chats[0].name} takes no --jobs or --ray; add ,concurrency=N")
    if transcripts:
        if not _among(policies):
            raise EasthavenError("--transcripts needs an agent such as chat:MODEL")
        check_output(transcripts, may_exist)


def batch_size(policy: Any, asked: int) -> int:
    """A stop loses the paid moves of the games under way, so keep few of them going."""
    return min(asked, 2 * policy.concurrency) if isinstance(policy, ChatAgent) else asked


def usage(policy: Any) -> dict[str, Any]:
    return {"tokens": dict(policy.tokens)} if isinstance(policy, ChatAgent) else {}


@contextmanager
def recorded(
    policies: list[Any], path: Path | None, resume: bool, overwrite: bool
) -> Iterator[None]:
    """Add each exchange to a file as it ends. A file that gets none goes again."""
    if path is None:
        yield
        return
    if resume:
        refuse_stored(path, "easthaven-chat")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("w+b" if overwrite else "a+b")
        file.seek(0)
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))  # After a kill.
    try:
        for chat in _among(policies):
            chat.transcript = file
        yield
    finally:
        file.close()
        if not path.stat().st_size:
            path.unlink()
