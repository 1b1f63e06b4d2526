"""The three points on which published rule sets disagree."""

from dataclasses import asdict, dataclass

from easthaven_env._plumbing.checks import one_of, switch
from easthaven_env.engine.table import DEAL_WITH_EMPTY_COLUMN, FOUNDATION_RETURNS, KINGS_ONLY


@dataclass(frozen=True)
class Rules:
    """A rule set. The defaults are the `standard` preset."""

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
        """Accept a `Rules`, a preset's name, or the `name` of any other mix."""
        if isinstance(rules, Rules):
            return rules
        if isinstance(rules, str) and rules in _BY_NAME:
            return _BY_NAME[rules]
        return PRESETS[one_of("rules preset", rules, PRESETS)]

    @classmethod
    def from_bits(cls, bits: int) -> "Rules":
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
        return "+".join(name for name, on in asdict(self).items() if on)


RulesLike = Rules | str

PRESETS = {
    "standard": Rules(),
    "strict": Rules(foundation_returns=False, deal_with_empty_column=False),
    "kings": Rules(foundation_returns=False, kings_only=True),
}
_BY_NAME = {rules.name: rules for rules in map(Rules.from_bits, range(8))}
