"""Work that few games of a batch need, done for those games alone even under `vmap`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap


def on_cpu() -> bool:
    """Whether to tune for a CPU, which pays for work, or a GPU, which pays for turns of a loop."""
    return jax.default_backend() == "cpu"


@contextmanager
def usual_promotion() -> Iterator[None]:
    """Trace our own arithmetic by JAX's default rules, whichever strict modes the user has set."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def with_batch_form(one: Callable[..., Any], many: Callable[..., Any]) -> Callable[..., Any]:
    """The function `one`, which `vmap` replaces by `many`. That takes and gives a row a game."""

    def as_one_batch(*arguments: Any) -> Any:
        """Under a further `vmap`, so that `many` sizes its work once and not for each outer row."""
        shape = jax.tree.leaves(arguments)[0].shape[:2]
        flat = jax.tree.map(lambda part: part.reshape(math.prod(shape), *part.shape[2:]), arguments)
        results = with_batch_form(many, as_one_batch)(*flat)
        return jax.tree.map(lambda part: part.reshape(*shape, *part.shape[1:]), results)

    @usual_promotion()
    def rule(size: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        def rows(part: Any, has_rows: bool) -> Any:
            return part if has_rows else jnp.broadcast_to(part, (size, *part.shape))

        result = with_batch_form(many, as_one_batch)(*jax.tree.map(rows, arguments, tuple(batched)))
        return result, jax.tree.map(lambda _: True, result)

    function = custom_vmap(one)
    function.def_vmap(rule)
    return function
