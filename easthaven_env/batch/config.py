"""The arguments of the environments, declared once. Each env is a dataclass of these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from boltons.dictutils import FrozenDict
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from easthaven_env._util.checks import one_of, switch, whole_number
from easthaven_env.engine.table import LEVELS
from easthaven_env.game.deals import DealsLike, check_level
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.settings import MAX_EPISODE_STEPS, RewardLike, step_limit
from easthaven_env.rendering.viewer import RENDER_MODES

MAX_ENVS = 2**20


@dataclass(eq=False, repr=False)
class Config:
    """What every env takes. `EasthavenEnv` describes each argument."""

    rules: RulesLike = "standard"
    """The rules. Fixed."""
    allow_repeats: bool = False
    """Whether a move may repeat a position. Fixed."""
    reveal: bool = False
    """Whether observations show the hidden cards. Fixed."""
    reward: RewardLike = "shaped"
    """What each event is worth. A new value holds from the next step."""
    on_illegal: str = "ignore"
    """What a masked action does. A new value holds from the next step."""
    deals: DealsLike | None = None
    """The deals to play. A new value holds from each game's next reset."""
    render_mode: str | None = None
    """What `render` gives. A new value holds from its next call."""
    _: KW_ONLY
    deal_order: str = "listed"
    """The order in which a set is played. A new value holds from each game's next reset."""
    deal_weights: Sequence[float] | NDArray[Any] | None = None
    """The odds of each deal. A new value holds from each game's next reset."""
    share_deals: bool = True
    """Whether a batch divides a listed set. A new value holds from each game's next reset."""
    report_deal: bool = False
    """Whether a game's last `info` names its deal. Fixed."""
    level: int = LEVELS
    """The level of the deals that name none. Fixed."""


@dataclass(eq=False, repr=False)
class _Size:
    """Apart, so that it is a batch's first argument."""

    num_envs: int = 1
    """The number of games. Fixed."""


@dataclass(eq=False, repr=False, kw_only=True)
class BatchConfig(Config, _Size):
    """What the batched envs take."""

    max_episode_steps: int | None = MAX_EPISODE_STEPS
    """The step limit, or -1 for none. A new value holds from the next step."""
    num_threads: int = 1
    """The most threads to step with. Fixed."""


OF_DEALS = "deals", "deal_order", "deal_weights", "share_deals"
CHANGEABLE = {*OF_DEALS, "reward", "on_illegal", "max_episode_steps", "render_mode", "full_infos"}


def _autoreset_mode(mode: Any) -> AutoresetMode:
    names = [each.value for each in AutoresetMode]
    return AutoresetMode(one_of("autoreset_mode", getattr(mode, "value", mode), names))


_SWITCHES = "allow_repeats", "reveal", "share_deals", "report_deal", "copy", "full_infos"
_CHECKS: dict[str, Callable[[Any], Any]] = {
    **{name: partial(switch, name) for name in _SWITCHES},
    "rules": Rules.of,
    "level": check_level,
    "autoreset_mode": _autoreset_mode,
    # Frozen, since a change inside it would change no reward.
    "reward": lambda reward: FrozenDict(reward) if isinstance(reward, Mapping) else reward,
    "render_mode": lambda mode: mode if mode is None else one_of("render_mode", mode, RENDER_MODES),
    "deal_order": lambda order: one_of("deal_order", order, ("listed", "random")),
    "max_episode_steps": step_limit,
    "num_envs": lambda count: whole_number("num_envs", count, 1, MAX_ENVS),
    "num_threads": lambda count: whole_number("num_threads", count, 1, 256),
}


def checked(name: str, value: Any) -> Any:
    """An argument in its standard form. `Dealer` and `make_settings` check the rest."""
    return _CHECKS[name](value) if name in _CHECKS else value
