"""Work that few games of a batch need, done for those games alone even under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap


def on_cpu() -> bool:
    """Whether to tune for a CPU, which pays for work, or a GPU, which pays for turns of a loop."""
    return jax.default_backend() == "cpu"


def with_batch_form(one: Callable[..., Any], many: Callable[..., Any]) -> Callable[..., Any]:
    """The function `one`, which `vmap` replaces by `many`. That takes and gives a row a game."""

    def rule(size: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        def rows(part: Any, has_rows: bool) -> Any:
            return part if has_rows else jnp.broadcast_to(part, (size, *part.shape))

        result = many(*jax.tree.map(rows, arguments, tuple(batched)))
        return result, jax.tree.map(lambda _: True, result)

    function = custom_vmap(one)
    function.def_vmap(rule)
    return function
