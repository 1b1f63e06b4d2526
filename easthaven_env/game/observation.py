"""Observations and masks: their space, views, decoder and sampler. See docs/environment.md."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from easthaven_env._util.checks import as_array, brief
from easthaven_env.engine import observe as o
from easthaven_env.engine import single
from easthaven_env.engine.chance import sample_allowed
from easthaven_env.engine.table import ACTIONS, CARDS, COLUMNS, FULL_STOCK, MAX_FACE_DOWN, TABLE
from easthaven_env.errors import EasthavenError
from easthaven_env.game.notation import CARD_NAMES
from easthaven_env.game.position import Position, Tables

Observation = NDArray[np.uint8]
OBSERVATION_SIZE = o.SIZE
CARD_FEATURES = ("place", "height", "face_up", "on_foundation", "open", "fits", "blocks", "covers")


class Views(NamedTuple):
    """The parts of an observation or a batch of them. They share its memory."""

    cards: Any
    """(..., 52, 8), with the last axis named by `CARD_FEATURES`."""
    face_down: Any
    lengths: Any
    foundations: Any
    stock: Any
    rules: Any


def views(obs: Any) -> Views:
    """Split a NumPy array or torch tensor whose last axis is an observation.

    Args:
        obs: Shape (..., 438).

    Returns:
        A named tuple that shares its memory: `cards` (..., 52, 8), whose last axis `CARD_FEATURES`
            names; `face_down` and `lengths` (..., 7); `foundations` (..., 4); `stock` (...); and
            `rules` (..., 3).

    Raises:
        EasthavenError: The last axis has another length.
    """
    shape = tuple(getattr(obs, "shape", ()))
    if shape[-1:] != (o.SIZE,):
        raise EasthavenError(f"an observation is an array of {o.SIZE} values, not shape {shape}")
    return Views(
        obs[..., : o.FACE_DOWN_AT].reshape(*shape[:-1], CARDS, o.FEATURES),
        obs[..., o.FACE_DOWN_AT : o.LENGTHS_AT],
        obs[..., o.LENGTHS_AT : o.FOUNDATIONS_AT],
        obs[..., o.FOUNDATIONS_AT : o.STOCK_AT],
        obs[..., o.STOCK_AT],
        obs[..., o.RULES_AT :],
    )


def covered_cards(obs: Observation) -> NDArray[np.int64]:
    """How many cards are face down or in the stock. Only a flip or a stock deal lowers it."""
    return views(obs).face_down.sum(axis=-1, dtype=np.int64) + views(obs).stock


def observation_space() -> Box:
    high = np.ones(o.SIZE, np.uint8)
    parts = views(high)
    parts.cards[:, o.PLACE] = o.IN_STOCK
    parts.cards[:, o.HEIGHT] = CARDS - 1
    parts.face_down[:] = MAX_FACE_DOWN
    parts.lengths[:] = CARDS
    parts.foundations[:] = 13
    high[o.STOCK_AT] = FULL_STOCK
    return Box(np.zeros_like(high), high, dtype=np.uint8)


def byte_rows(name: str, rows: Any, width: int) -> Observation:
    """Check a batch of observations or masks, and give it the one form that kernels take."""
    array = as_array(name, rows)
    if array.ndim != 2 or array.shape[1] != width:
        raise EasthavenError(f"{name} must have shape (batch, {width}), not {array.shape}")
    if array.dtype.kind not in "biuf":
        raise EasthavenError(f"{name} must hold numbers, not {array.dtype}")
    if array.itemsize == 1:
        return np.require(array, requirements=["C", "W"]).view(np.uint8)
    if not ((array >= 0) & (array <= 255) & (array == np.floor(array))).all():
        raise EasthavenError(f"{name} must hold whole numbers from 0 to 255; were they normalised?")
    return np.ascontiguousarray(array, np.uint8)


def read_tables(observations: Any) -> Tables:
    """The visible table of each observation in a batch, for compiled agents."""
    rows = byte_rows("observations", observations, o.SIZE)
    tables = np.zeros(len(rows), TABLE)
    fault = single.read(rows, tables, np.empty((COLUMNS, CARDS), np.uint8))
    if fault >= 0:
        raise EasthavenError(f"observation {fault} does not describe a possible position")
    return tables


def decode(obs: Any) -> Position:
    """The position that one observation shows. Cards that it hides are `None`.

    Args:
        obs: Shape (438,), of any numeric type.

    Raises:
        EasthavenError: No position gives this array, as when it has been normalised.
    """
    array = as_array("an observation", obs)
    if array.shape != (o.SIZE,):
        raise EasthavenError(f"an observation has shape ({o.SIZE},), not {array.shape}")
    rows = byte_rows("observations", array[None], o.SIZE)
    seen = read_tables(rows)
    visible = Position.from_table(seen, reveal=False)
    cards = views(rows[0]).cards[:, [o.PLACE, o.HEIGHT]].tolist()
    shown = {tuple(spot): name for name, spot in zip(CARD_NAMES, cards, strict=True)}
    columns = tuple(
        tuple(shown.get((place, height)) for height in range(len(column)))
        for place, column in enumerate(visible.columns, 1)
    )
    stock = tuple(shown.get((o.IN_STOCK, height)) for height in reversed(range(len(visible.stock))))
    position = Position(columns, visible.face_down, visible.foundations, stock)
    # Most features repeat what others say. Where they disagree, no reading can be trusted.
    tables, expected = position.to_table(seed=0), np.empty(o.SIZE, np.uint8)
    tables["rules"] = seen["rules"]
    single.show(tables, position.is_complete, expected)
    if not np.array_equal(expected, rows[0]):
        raise EasthavenError("the observation contradicts itself; was it changed?")
    return position


def sample_actions(masks: Any, rng: np.random.Generator) -> NDArray[np.int64]:
    """A uniformly random allowed action for each mask in a batch, or for a single mask.

    Args:
        masks: Shape (batch, 418) or (418,). Anything but 0 allows an action.
        rng: From `numpy.random.default_rng`. One number is drawn from it, whatever the batch.

    Returns:
        `int64` actions of shape (batch,), or one action.

    Raises:
        EasthavenError: A mask allows nothing, or has another shape.
    """
    if not isinstance(rng, np.random.Generator):
        raise EasthavenError(f"rng must come from numpy.random.default_rng(), not {brief(rng)}")
    masks = as_array("masks", masks)
    alone = masks.ndim == 1
    rows = byte_rows("masks", masks[None] if alone else masks, ACTIONS)
    actions = np.empty(len(rows), np.int64)
    seed = np.uint64(rng.bit_generator.random_raw())
    empty = sample_allowed(rows, seed, np.empty(ACTIONS, np.uint16), actions)
    if empty >= 0:
        raise EasthavenError(f"mask {empty} allows no action")
    return actions[0] if alone else actions
