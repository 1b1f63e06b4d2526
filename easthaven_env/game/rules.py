"""The three points on which published rule sets disagree."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields

from easthaven_env._util.checks import one_of, switch
from easthaven_env.engine.table import (
    DEAL_WITH_EMPTY_COLUMN,
    FOUNDATION_RETURNS,
    KINGS_ONLY,
    SWITCHES,
)


@dataclass(frozen=True)
class Rules:
    """A rule set. The defaults are the `standard` preset.

    Wherever rules are asked for, a preset's name or any mix's `name` does as well.

    Raises:
        EasthavenError: A switch is not a bool.
    """

    foundation_returns: bool = True
    """Cards may leave a foundation."""
    deal_with_empty_column: bool = True
    """A player may deal while a column is empty."""
    kings_only: bool = False
    """Only a king or its run may move into an empty column."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, switch(name, value))

    @classmethod
    def of(cls, rules: "RulesLike") -> "Rules":
        """Make a `Rules` of anything that names one.

        Args:
            rules: A `Rules`, a preset's name, any mix's `name`, or a mapping of switches.

        Raises:
            EasthavenError: It names no rule set.
        """
        if isinstance(rules, Rules):
            return rules
        if isinstance(rules, Mapping):
            for name in rules:
                one_of("rule switch", name, [field.name for field in fields(cls)])
            return cls(**rules)
        if isinstance(rules, str) and rules in _BY_NAME:
            return _BY_NAME[rules]
        return PRESETS[one_of("rules preset", rules, PRESETS)]

    @classmethod
    def from_bits(cls, bits: int) -> "Rules":
        """The mix whose `bits` these are. 0 to 7 give all eight."""
        return cls(
            bool(bits & FOUNDATION_RETURNS),
            bool(bits & DEAL_WITH_EMPTY_COLUMN),
            bool(bits & KINGS_ONLY),
        )

    @property
    def bits(self) -> int:
        """The switches as the engine stores them."""
        return (
            FOUNDATION_RETURNS * self.foundation_returns
            + DEAL_WITH_EMPTY_COLUMN * self.deal_with_empty_column
            + KINGS_ONLY * self.kings_only
        )

    @property
    def name(self) -> str:
        """The preset's name, or the switches that are on, joined by `+`."""
        for name, preset in PRESETS.items():
            if preset == self:
                return name
        return _switches_on(self)


def _switches_on(rules: Rules) -> str:
    return "+".join(name for name, on in asdict(rules).items() if on)


RulesLike = Rules | str | Mapping[str, bool]

PRESETS = {
    "standard": Rules(),
    "strict": Rules(foundation_returns=False, deal_with_empty_column=False),
    "kings": Rules(foundation_returns=False, kings_only=True),
}
# Files hold these names, so they must not depend on which mixes are presets.
_BY_NAME = {_switches_on(r) or "strict": r for r in map(Rules.from_bits, range(2**SWITCHES))}
