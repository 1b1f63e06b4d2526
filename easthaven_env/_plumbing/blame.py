"""Tell an exception in a user's code, whose traceback they need, from our own refusals."""

from typing import TypeVar

E = TypeVar("E", bound=BaseException)

# A note, unlike a wrapper, keeps the exception's type; and it travels from worker processes.
_NOTE = "This came from the policy's own code, not from easthaven-env."


def blame_user(error: E) -> E:
    """Mark an exception as raised by a user's code."""
    if isinstance(error, Exception | SystemExit) and not is_users(error):  # Not a signal.
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), _NOTE]  # It may be frozen.
    return error


def is_users(error: BaseException) -> bool:
    return _NOTE in getattr(error, "__notes__", ())
