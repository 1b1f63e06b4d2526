"""A fair search on public names: try each move in many redrawn games, and let a guide play on.

python examples/search.py --guide greedy --worlds 16 --deals 2000000-2000999
"""

import argparse

import numpy as np
from numpy.typing import NDArray

import easthaven_agents
from easthaven_env import ACTIONS, EasthavenError, Games, Policy, compare, evaluate, views


def play_out(games: Games, guide: Policy) -> NDArray[np.float64]:
    """What each game is worth when the guide has finished it: 1 for a win, and a little a card."""
    scores, rows = np.zeros(len(games)), np.arange(len(games))
    while len(games):
        obs, over = games.observations(), games.over
        if over.any():
            cards = views(obs[over]).foundations.sum(axis=1)
            scores[rows[over]] = (cards == 52) + cards / 128
            games, rows, obs = games[~over], rows[~over], obs[~over]
        if len(games):
            games.step(guide(obs, games.masks()))
    return scores


class Rollouts:
    """Follows the guide, unless another move does clearly better over the same redraws."""

    def __init__(self, guide: Policy, worlds: int = 16, stock: int = 3) -> None:
        """It searches once the stock is down to `stock` cards. Earlier, luck drowns the moves."""
        self.guide, self.worlds, self.stock = guide, worlds, stock

    def redraws(self, obs: NDArray[np.uint8], masks: NDArray[np.bool_]) -> Games:
        """`worlds` games that look like the first observation, then as many for the next."""
        games = Games.from_observations(obs, 0, masks, max_episode_steps=150)
        game, world = np.divmod(np.arange(len(games) * self.worlds), self.worlds)
        # Seeds from the position, so that a game's moves do not depend on the others in its batch.
        return games[game].redraw(games.keys()[game] + world.astype(np.uint64))

    def scores(self, obs: NDArray[np.uint8], masks: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Shape (games, actions, worlds). A masked action scores 0."""
        children, parents, actions = self.redraws(obs, masks).children()
        game, world = np.divmod(parents, self.worlds)
        scores = np.zeros((len(obs), ACTIONS, self.worlds))
        scores[game, actions, world] = play_out(children, self.guide)
        return scores

    def __call__(self, obs: NDArray[np.uint8], masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        actions = np.array(self.guide(obs, masks))
        rows = np.flatnonzero((masks.sum(axis=1) > 1) & (views(obs).stock <= self.stock))
        unaided = play_out(self.redraws(obs[rows], masks[rows]), self.guide)
        rows = rows[(unaided.reshape(-1, self.worlds) < 1).any(axis=1)]  # Sure wins need no help.
        scores = self.scores(obs[rows], masks[rows])
        for row, score in zip(rows, scores, strict=True):
            allowed = np.flatnonzero(masks[row])
            gains = score[allowed] - score[actions[row]]
            sure_gains = gains.mean(axis=1) - gains.std(axis=1) / self.worlds**0.5
            if sure_gains.max() > 0:
                actions[row] = allowed[sure_gains.argmax()]
        return actions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guide", default="greedy", help="an agent, such as greedy or network")
    parser.add_argument("--worlds", type=int, default=16, choices=range(2, 1025), metavar="2-1024")
    parser.add_argument("--stock", type=int, default=3, help="search from this size of stock down")
    parser.add_argument("--deals", default="2000000-2000999", help="by default, part of validation")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    try:
        guide = easthaven_agents.load(args.guide)
        alone = evaluate(guide, args.deals, jobs=args.jobs)
    except EasthavenError as error:
        parser.error(str(error))
    search = Rollouts(guide, args.worlds, args.stock)
    searched = evaluate(search, args.deals, batch_size=32, jobs=args.jobs, name="search")
    gain = compare(searched, alone)
    low, high = gain.interval
    print(alone, searched, sep="\n")
    print(f"search gains {gain.difference:+.1%} (paired 95% interval {low:+.1%} to {high:+.1%})")
    print(f"and takes {searched.seconds / gain.games:.2f} CPU seconds a game")


if __name__ == "__main__":
    main()
