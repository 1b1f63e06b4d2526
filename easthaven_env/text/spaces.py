"""The text env's spaces."""

import string
from collections.abc import Sequence
from typing import Any

from gymnasium.spaces import Text
from gymnasium.vector.utils import read_from_shared_memory

_CHARACTERS = string.digits + string.ascii_letters + string.punctuation + " \n"


class Prompts(Text):
    def __init__(self) -> None:
        super().__init__(4096, charset=_CHARACTERS)


class Replies(Text):
    """Any string at all. Its samples are short ones."""

    def __init__(self) -> None:
        super().__init__(64, min_length=0, charset=_CHARACTERS)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class _SharedPrompts(Sequence[str]):
    """`AsyncVectorEnv` reads shared memory once, and then copies the result at every step.

    For arrays that result is a view, but for `Text` it is strings, which would never change.
    """

    def __init__(self, space: Prompts, memory: Any, count: int) -> None:
        self._source = space, memory, count

    def __deepcopy__(self, memo: Any) -> Any:
        return read_from_shared_memory.dispatch(Text)(*self._source)

    def __getitem__(self, index: Any) -> Any:
        return self.__deepcopy__(None)[index]

    def __len__(self) -> int:
        return self._source[2]


@read_from_shared_memory.register(Prompts)
def _read_prompts(space: Prompts, shared_memory: Any, n: int = 1) -> Any:
    return _SharedPrompts(space, shared_memory, n)
