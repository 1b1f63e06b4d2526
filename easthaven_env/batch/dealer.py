"""An environment's supply of deals, and the seeds and options that pick from it."""

import zlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import as_array, brief, one_of, seed_number, switch
from easthaven_env.engine import lanes as k
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, DealsLike, deals_at, lay_out, parse_deal, training_levels
from easthaven_env.game.levels import check_level
from easthaven_env.game.position import Tables
from easthaven_env.game.records import Rows

DEAL_ORDERS = ("listed", "random")


class Dealer:
    """The checked arguments, and what the kernels deal from. Never changed once made."""

    deals: DealsLike | None
    names: tuple[Deal, ...]
    tables: Tables

    def __init__(
        self,
        deals: DealsLike | None,
        deal_order: str,
        deal_weights: Any,
        share_deals: bool,
        level: int,
        earlier: "Dealer | None" = None,
    ) -> None:
        self.deal_order = one_of("deal_order", deal_order, DEAL_ORDERS)
        self.share_deals = switch("share_deals", share_deals)
        at_random = self.deal_order == "random"
        if at_random and self.share_deals:
            raise EasthavenError("share_deals deals a list out in order; it cannot be random too")
        self.level = check_level(level)
        streams = training_levels(deals, self.level)
        self.levels = streams or [self.level]
        """Those that unlisted deals are spread over."""
        if streams and isinstance(deals, list | tuple):
            deals = ", ".join(deals)
        as_given = deals is None or isinstance(deals, str)
        if earlier and (deals is earlier.deals or (as_given and deals == earlier.deals)):
            self.deals, self.names, self.tables = earlier.deals, earlier.names, earlier.tables
        else:
            self.names = () if deals is None or streams else tuple(deals_at(deals, self.level))
            self.deals = deals if as_given else _unmistakable(self.names, self.level)
            self.tables = lay_out(self.names)
        if self.names:
            self.supply = k.AT_RANDOM if at_random else k.IN_ORDER
        else:
            self.supply = k.ANY_DEAL if deals is None else k.TRAINING
        self.deal_weights, self.odds = None, np.empty((0, 2))
        if deal_weights is not None:
            if self.supply != k.AT_RANDOM:
                raise EasthavenError("deal_weights need a set of deals and deal_order='random'")
            self.deal_weights = _check_weights(deal_weights, len(self.names))
            self.odds = _odds(self.deal_weights)

    @cached_property
    def checksum(self) -> int:
        """Tells one list of deals from another."""
        return zlib.crc32(self.tables["deck"].tobytes())

    def first_places(self, rows: NDArray[np.int64]) -> Any:
        """Where in the list these games start."""
        return rows if self.share_deals else 0


def _unmistakable(names: tuple[Deal, ...], level: int) -> tuple[Deal, ...]:
    """Names that an env of this level reads back as the same deals."""
    if level == LEVELS:
        return names
    return tuple(
        f"level{LEVELS}:{n}" if str(n).startswith(("pysol", *"0123456789")) else n for n in names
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
