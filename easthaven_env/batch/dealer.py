"""An environment's supply of deals, and the seeds and options that pick from it."""

import zlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import as_array, brief, seed_number
from easthaven_env.batch.config import Config
from easthaven_env.engine import lanes as k
from easthaven_env.engine.chance import mix
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError
from easthaven_env.game import meter
from easthaven_env.game.deals import Deal, DealsLike, Name, deal_list, lay_out, training_levels
from easthaven_env.game.position import Tables
from easthaven_env.game.records import Rows

Options = Mapping[str, Any] | None


class Dealer:
    """What the kernels deal from, under one config. Never changed once made."""

    deals: DealsLike | None
    listed: list[Deal]
    tables: Tables

    def __init__(self, config: Config, earlier: "Dealer | None" = None) -> None:
        deals, deal_weights = config.deals, config.deal_weights
        streams = training_levels(deals, config.level)
        self.levels = streams or [config.level]
        """Those that unlisted deals are spread over."""
        if streams and isinstance(deals, list | tuple):
            deals = ", ".join(deals)
        as_given = deals is None or isinstance(deals, str)
        if earlier and (deals is earlier.deals or (as_given and deals == earlier.deals)):
            self.deals, self.listed, self.tables = earlier.deals, earlier.listed, earlier.tables
        else:
            self.listed = [] if deals is None or streams else deal_list(deals, config.level)
            self.deals = deals if as_given else _unmistakable(self.listed, config.level)
            self.tables = lay_out(self.listed)
        if self.listed:
            self.supply = k.AT_RANDOM if config.deal_order == "random" else k.IN_ORDER
        else:
            self.supply = k.ANY_DEAL if deals is None else k.TRAINING
        self.deal_weights, self.odds = None, np.empty((0, 2))
        if deal_weights is not None:
            if self.supply != k.AT_RANDOM:
                raise EasthavenError("deal_weights need a set of deals and deal_order='random'")
            self.deal_weights = _check_weights(deal_weights, len(self.listed))
            self.odds = _odds(self.deal_weights)

    @cached_property
    def checksum(self) -> int:
        """Tells one list of deals from another."""
        return zlib.crc32(self.tables["deck"].tobytes())

    @cached_property
    def held_out(self) -> set[str]:
        return meter.held_out(self.listed)

    @property
    def highest_level(self) -> int:
        """That of the hardest games that it deals."""
        return max({deal.level or LEVELS for deal in self.listed} or self.levels)

    def places(self, seeds: NDArray[np.uint64]) -> Rows:
        """Where in the list each seed starts: 0 at its head, and others at unrelated places."""
        mixed: Any = mix(seeds)  # type: ignore[arg-type]
        return (mixed % np.uint64(len(self.listed) or 1)).astype(np.int64)


def _unmistakable(deals: list[Deal], level: int) -> tuple[Name, ...]:
    """Names that an env of this level reads back as the same deals."""
    return tuple(
        f"level{LEVELS}:{deal.name}"
        if level < LEVELS == deal.level and not deal.position
        else deal.name
        for deal in deals
    )


def _odds(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The table that `take_next_deal` draws from. A power of two rows keeps its sums exact."""
    sums, rows = np.cumsum(weights / weights.max()), 1 << (len(weights) - 1).bit_length()
    odds = np.ones((rows, 2))
    odds[: len(sums), 0] = sums / sums[-1]
    odds[:, 1] = np.searchsorted(odds[:, 0], np.arange(rows) / rows, side="right")
    return odds


def _check_weights(weights: Any, count: int) -> NDArray[np.float64]:
    array = as_array("deal_weights", weights)
    if array.dtype.kind not in "biuf":
        raise EasthavenError(f"deal_weights must be a list of numbers, not {array.dtype}")
    if array.shape != (count,):
        raise EasthavenError(
            f"deal_weights must have shape ({count},), one for each deal, not {array.shape}"
        )
    array = array.astype(np.float64)
    if (bad := np.flatnonzero(~(np.isfinite(array) & (array >= 0)))).size:
        raise EasthavenError(
            f"deal_weights must be finite and not negative, but number {bad[0]} is {array[bad[0]]}"
        )
    if not array.any():
        raise EasthavenError("deal_weights are all 0, so no deal could be drawn")
    array.flags.writeable = False  # Writing into them would change no odds.
    return array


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
    return Deal.of(ours, level) if ours else None
