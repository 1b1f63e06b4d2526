"""Record games as a Minari dataset, with the masks among the infos."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from easthaven_env._util.checks import brief, require
from easthaven_env._util.files import probe
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, DealLike
from easthaven_env.game.notation import text_to_action
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.settings import MAX_EPISODE_STEPS, RewardLike
from easthaven_env.game.tasks import ENV_ID

__all__ = ["dataset_folder", "save_dataset"]

Line = tuple[DealLike, Sequence[str]]
"""A deal and the moves played on it."""


def dataset_folder(dataset_id: str, overwrite: bool = False) -> Path:
    """Where Minari keeps a dataset.

    Args:
        dataset_id: A Minari id, such as `easthaven/greedy-v0`.
        overwrite: Allow a dataset to be there already.

    Raises:
        EasthavenError: The id is malformed, or no dataset may be written there.
    """
    minari = require("minari", "minari")
    require("minari.dataset._storages.hdf5_storage", "minari")
    try:
        minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except (ValueError, TypeError) as error:
        raise EasthavenError(
            f"{brief(dataset_id)} is not a Minari id; write one like easthaven/greedy-v0"
        ) from error
    try:
        folder = Path(minari.storage.get_dataset_path(dataset_id)).absolute()
        probe(Path(minari.storage.get_dataset_path()))
    except OSError as error:
        raise EasthavenError(f"cannot write to Minari's folder: {error}") from error
    if folder.exists() and not (folder / "data" / "metadata.json").is_file():
        raise EasthavenError(f"{folder} exists and is not a Minari dataset")
    if folder.exists() and not overwrite:
        raise EasthavenError(f"{folder} exists; choose another id, or ask to overwrite it")
    return folder


def save_dataset(
    dataset_id: str,
    lines: Sequence[Line],
    rules: RulesLike = "standard",
    *,
    allow_repeats: bool = False,
    reveal: bool = False,
    reward: RewardLike = "shaped",
    player: str = "unknown",
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Any:
    """Replay games in the environment, and store them as a dataset: whole or not at all.

    Args:
        dataset_id: A Minari id, such as `easthaven/greedy-v0`.
        lines: Pairs of a deal and its list of moves. A game that stops before its end is stored as
            truncated, and one with no moves is left out.
        rules: A preset's name or a `Rules`.
        allow_repeats: As for the environment.
        reveal: As for the environment.
        reward: As for the environment.
        player: Who played, for the dataset's description.
        overwrite: Replace a dataset of that id.
        progress: Called with 1 after each game.

    Returns:
        The `MinariDataset`. Its masks are in `infos["action_mask"]`.

    Raises:
        EasthavenError: An argument is unusable, a move is not allowed, the dataset cannot be
            written, or the `minari` extra is missing.

    Examples:
        >>> save_dataset("mine-v0", [(row.deal, row.moves) for row in report.rows])
    """
    minari = require("minari", "minari")
    folder = dataset_folder(dataset_id, overwrite)
    games = _games(lines)
    if not games:
        raise EasthavenError("there are no moves to record")
    level = max(deal.level or LEVELS for deal, _ in games)
    at_level: dict[str, Any] = {} if level == LEVELS else {"level": level}
    env = gymnasium.make(
        ENV_ID,
        max_episode_steps=max(MAX_EPISODE_STEPS, *(len(moves) for _, moves in games)),
        rules=Rules.of(rules).name,  # Minari stores the arguments as JSON.
        allow_repeats=allow_repeats,
        reveal=reveal,
        reward=reward,
        **at_level,
    )

    def episodes() -> Iterator[Any]:
        for deal, moves in games:
            yield minari.data_collector.EpisodeBuffer(**_replay(env, deal, moves))
            if progress:
                progress(1)

    metadata = {
        "dataset_id": dataset_id,
        "minari_version": minari.__version__,
        "algorithm_name": player,
        "description": f"Easthaven solitaire played by {player}. Masks are in infos/action_mask.",
    }
    try:
        # Minari skips hidden folders, so it never lists one that a kill left behind.
        root = Path(minari.storage.get_dataset_path()).absolute()  # Minari doubles a relative one.
        with tempfile.TemporaryDirectory(".partial", ".", root) as scratch:
            new = Path(scratch, "new")
            new.mkdir()
            storage = minari.dataset.minari_storage.MinariStorage.new(
                new / "data", env.observation_space, env.action_space, env.spec, "hdf5"
            )
            storage.update_metadata(metadata)
            storage.update_episodes(episodes())
            namespace = dataset_id.rpartition("/")[0]
            if namespace and namespace not in minari.namespace.list_local_namespaces():
                minari.namespace.create_namespace(namespace)
            # Checked again, since another writer may have taken the id meanwhile.
            _move_into_place(new, dataset_folder(dataset_id, overwrite), Path(scratch, "old"))
    except (OSError, RuntimeError) as error:  # h5py reports a full disk as either.
        raise EasthavenError(f"cannot write {folder}: {' '.join(str(error).split())}") from error
    return minari.load_dataset(dataset_id)


def _games(lines: Any) -> list[tuple[Deal, list[str]]]:
    try:
        pairs = [
            (deal, moves.split() if isinstance(moves, str) else [*moves]) for deal, moves in lines
        ]
    except (TypeError, ValueError) as error:
        raise EasthavenError(
            f"lines must be pairs of a deal and its moves, not {brief(lines)}"
        ) from error
    return [(Deal.of(deal), moves) for deal, moves in pairs if moves]


def _move_into_place(new: Path, folder: Path, old: Path) -> None:
    try:
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)


def _replay(env: gymnasium.Env[Any, Any], deal: Deal, moves: Sequence[str]) -> dict[str, Any]:
    options = {"deal": deal.name}
    obs, info = env.reset(options=options)
    observations, infos, rewards = [obs], [info], []
    actions = [text_to_action(move) for move in moves]
    terminated = False
    for number, action in enumerate(actions):
        if terminated or not info["action_mask"][action]:
            cause = "comes after the game's end" if terminated else "is illegal or a masked repeat"
            raise EasthavenError(f"{deal}: move {number + 1}, {moves[number]}, {cause}")
        obs, reward, terminated, _, info = env.step(action)
        observations.append(obs)
        infos.append(info)
        rewards.append(reward)
    last = np.arange(len(actions)) == len(actions) - 1
    return {
        "options": options,
        "observations": np.array(observations),
        "actions": np.array(actions, np.int64),
        "rewards": np.array(rewards),
        "terminations": last & terminated,
        "truncations": last & (not terminated),
        "infos": {key: np.array([entry[key] for entry in infos]) for key in info},
    }
