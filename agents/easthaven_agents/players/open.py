"""`open`: plays open games by a beam search that the learned value network guides."""

from collections.abc import Sequence

from easthaven_agents.checkpoint import SHIPPED
from easthaven_agents.networks.compiled.weights import load_value_weights
from easthaven_agents.players.following import LineFollower
from easthaven_agents.search.beam import beam_search
from easthaven_env._util.files import PathLike
from easthaven_env.game.position import Tables

_WIDEST, _WIDENING = 96, 6


class OpenAgent(LineFollower):
    """Most wins need only a narrow beam, so it tries those first. `budget` scales the widest."""

    name = "open"

    def __init__(
        self, seed: int = 0, budget: float = 1.0, path: PathLike = SHIPPED / "value.npz"
    ) -> None:
        super().__init__(seed, budget)
        self._weights = load_value_weights(path)

    def find_line(self, table: Tables, effort: float) -> tuple[Sequence[int], bool]:
        widths = [max(1, round(_WIDEST * effort))]
        while widths[0] >= 2 * _WIDENING:
            widths.insert(0, widths[0] // _WIDENING)
        lines = (beam_search(table, self._weights, width) for width in widths)
        return next(filter(None, lines), []), True
