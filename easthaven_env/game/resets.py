"""The seeds and options of a reset, checked and in the form that the kernels take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import brief, seed_number
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, parse_deal
from easthaven_env.game.records import Rows

Options = Mapping[str, Any] | None


class Seeds(NamedTuple):
    places: Any  # Among the rows being reset.
    numbers: NDArray[np.uint64]  # By Gymnasium's convention.
    roots: NDArray[np.uint64]  # With `branches`, what `own_stream` is split from.
    branches: Rows


def parse_seeds(seeds: dict[int, Any]) -> Seeds | None:
    numbers = np.array([seed_number(seed) for seed in seeds.values()], np.uint64)
    return Seeds(list(seeds), numbers, numbers, np.zeros(len(seeds), np.int64)) if seeds else None


def spread_seed(seed: Any, rows: Rows, size: int) -> Seeds:
    roots, first = np.full(len(rows), seed_number(seed), np.uint64), int(seed)
    if first + size <= 2**64:
        numbers = roots + rows.astype(np.uint64)
    else:
        numbers = np.array([seed_number(first + row) for row in rows.tolist()], np.uint64)
    return Seeds(slice(None), numbers, roots, rows)


def parse_options(options: Options, level: int) -> Deal | None:
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise EasthavenError(f"options must be a dict, not {brief(options)}")
    # Minari's collector leaves its own switch among the options.
    ours = {key: value for key, value in options.items() if key != "minari_autoseed"}
    return parse_deal(ours, level) if ours else None
