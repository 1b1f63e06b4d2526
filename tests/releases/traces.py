"""Seeded play through each documented argument of the envs, boiled down to a digest."""

import hashlib

import gymnasium
import numpy as np

from easthaven_env import ACTIONS, Game

ENV = "easthaven_env:Easthaven-v0"
UNKNOWN_CARDS = Game(3).to_text(reveal=False)
SINGLE = {
    "default": {},
    "strict": {"rules": "strict", "reward": "sparse"},
    "kings": {"rules": "kings", "reveal": True},
    "repeats": {"allow_repeats": True, "max_episode_steps": 20, "on_illegal": "ignore"},
    "deals": {"deals": "pysol:1-3", "render_mode": "ansi", "max_episode_steps": -1},
}
VECTOR = {
    "default": {},
    "same step": {"autoreset_mode": "SameStep", "max_episode_steps": 15, "num_threads": 2},
    "deals": {"deals": "0-6", "share_deals": False},
    "train": {"deals": "train"},
    "shared deals": {"deals": "0-6", "share_deals": True},
}


def _absorb(digest, value):
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        for item in value:
            _absorb(digest, item)
    elif isinstance(value, np.ndarray):
        digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
    else:
        digest.update(f"{type(value).__module__} {value}".encode())


def _choose(masks, rng):
    """Allowed actions, and now and then any action at all. `RandomState` is frozen by NumPy."""
    scores = rng.rand(*masks.shape)
    return np.where(rng.rand(*masks.shape[:-1], 1) < 0.05, scores, scores * masks).argmax(-1)


def _seed(arguments, usual):
    """A listed set starts at its first deal under seed 0 alone."""
    return usual if arguments.get("deals") is None else 5 * (arguments["deals"] == "train")


def _single(arguments, rng, options=None):
    env = gymnasium.make(ENV, **arguments)
    yield (result := env.reset(seed=_seed(arguments, 5), options=options))
    for _ in range(300):
        yield (result := env.step(int(_choose(result[-1]["action_mask"], rng))))
        if result[2] or result[3]:
            yield (result := env.reset(options=options))


def _vector(arguments, rng):
    envs = gymnasium.make_vec(ENV, num_envs=3, **arguments)
    yield (result := envs.reset(seed=_seed(arguments, [5, 6, 7]) or [0] * 3))
    for _ in range(150):
        yield (result := envs.step(_choose(result[-1]["action_mask"], rng)))


def _adapter(arguments, rng):
    from easthaven_env.sb3 import EasthavenVecEnv

    envs = EasthavenVecEnv(3, deals="train", **arguments)
    envs.seed(5)
    yield envs.reset()
    for _ in range(150):
        masks = np.stack(envs.env_method("action_masks")).reshape(3, ACTIONS)
        yield envs.step(_choose(masks, rng))


TRACES = {
    **{f"single, {name}": (_single, arguments) for name, arguments in SINGLE.items()},
    "single, position": (lambda a, rng: _single(a, rng, {"position": UNKNOWN_CARDS}), {}),
    **{f"vector, {name}": (_vector, arguments) for name, arguments in VECTOR.items()},
    "sb3, default": (_adapter, {}),
    "sb3, few infos": (_adapter, {"full_infos": False, "max_episode_steps": 15}),
}


def trace(name):
    play, arguments = TRACES[name]
    digest = hashlib.sha256()
    for result in play(arguments, np.random.RandomState(0)):
        _absorb(digest, result)
    return digest.hexdigest()[:16]


def choices(policy, report):
    """What a policy would play at each step of a report's games that offers a choice."""
    seen = []
    for row in report.rows:
        game = Game(row.deal, report.rules, allow_repeats=False)
        for move in row.moves:
            if len(game.legal_moves()) > 1:
                seen.append((game.observation(), game.action_mask().astype(bool)))
            game.play(move)
    return [int(action) for action in policy(*map(np.stack, zip(*seen, strict=True)))]


def likeliest(model):
    return lambda obs, masks: model.predict(obs, action_masks=masks, deterministic=True)[0]
