import copy
import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from sb3_contrib import MaskablePPO

from easthaven_agents import load
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.players import portable
from easthaven_agents.torch_network import TorchNetwork, draw
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.torch_policy import TorchPolicy
from easthaven_agents.training.trainer import Trainer, check_device
from easthaven_env import ACTIONS, EasthavenError, EasthavenVectorEnv, evaluate, views
from easthaven_env.sb3 import EasthavenVecEnv
from helpers import mixed_actions


def positions(games=100, **arguments):
    """Thirty positions of each game, the openings first."""
    env, rng = EasthavenVectorEnv(games, **arguments), np.random.default_rng(0)
    obs, _ = env.reset(seed=0)
    seen = []
    for _ in range(90):
        seen.append((obs, env.action_masks()))
        obs = env.step(mixed_actions(obs, env.action_masks(), rng))[0]
    return tuple(map(np.concatenate, zip(*seen[::3], strict=True)))


@pytest.fixture(scope="module")
def seen():
    return positions()


@pytest.fixture(scope="module")
def network():
    """Weights with no zeros, and logits as far apart as trained ones."""
    torch.manual_seed(0)
    network = TorchNetwork().requires_grad_(False)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return network


def checkpoint_of(network, **settings):
    arrays = {f"network.{name}": weight.numpy() for name, weight in network.state_dict().items()}
    return Checkpoint({"network": "torch", "settings": settings}, arrays)


def tensors(seen, rows=slice(None, None, 30)):
    return tuple(torch.from_numpy(part[rows]) for part in seen)


def test_the_facts_say_what_the_mask_says():
    obs, masks = positions(20, allow_repeats=True)
    net = portable.SimpleNamespace(**portable.CONSTANTS)
    facts, inside = portable._card_facts(np, net, views(obs.astype(np.float32)))
    is_open, in_run, ready, open_parents = (facts[..., fact] > 0 for fact in (2, 4, 6, 9))
    moves = masks[:, :416].reshape(-1, 52, 8)
    playing = masks[:, :417].any(1)
    assert np.array_equal((is_open & ready)[playing], moves[playing, :, 7])
    onto_a_card = (moves[..., :7] & (views(obs).lengths[:, None] > 0)).any(2) & inside.any(1)
    assert np.array_equal((in_run & open_parents)[playing], onto_a_card[playing])
    assert onto_a_card.sum() > 100 and (in_run & ~is_open).sum() > 100


def test_swapping_the_suits_swaps_the_logits(network, seen):
    obs = tensors(seen)[0]
    twins, swapped = torch.arange(52) ^ 3, obs.clone()  # Clubs with spades, diamonds with hearts.
    views(swapped).cards[:] = views(obs).cards[:, twins]
    views(swapped).foundations[:] = views(obs).foundations.flip(1)
    (logits, values), (theirs, their_values) = network(obs), network(swapped)
    moves = logits[:, :416].view(-1, 52, 8)[:, twins].flatten(1)
    assert torch.allclose(moves, theirs[:, :416], atol=0.01) and moves.std() > 1
    assert torch.allclose(values, their_values, atol=1e-4)


def test_it_takes_any_batch_shape_and_dtype(network, seen):
    obs, masks = tensors(seen, slice(1000, 1012))
    logits, values = network(obs, masks)
    assert torch.equal(logits.softmax(1) > 0, masks)
    blocks = network(obs.view(3, 4, -1).double(), masks.view(3, 4, -1).float())
    assert torch.equal(blocks[0], logits.view(3, 4, -1)) and torch.equal(
        blocks[1], values.view(3, 4)
    )
    alone = network(obs[5], masks[5].to(torch.int8))
    assert torch.allclose(alone[0], logits[5], atol=1e-4) and alone[1].shape == ()
    assert network(obs[:0], masks[:0])[0].shape == (0, ACTIONS)
    for dtype in torch.float64, torch.float16:
        other = copy.deepcopy(network).to(dtype)(obs, masks)[0]
        assert other.dtype == dtype and other.log_softmax(1).isfinite().all()
        assert torch.allclose(other[masks].float(), logits[masks], atol=0.1)
    # A device with no data: nothing may be read back, and nothing left on the CPU.
    assert copy.deepcopy(network).to("meta")(obs.to("meta"), masks.to("meta"))[0].is_meta


@pytest.mark.parametrize("arguments", [{}, {"reveal": True, "rules": "strict"}], ids=str)
def test_numpy_computes_what_torch_does_with_the_same_bits_at_any_batch_size(network, arguments):
    obs, _ = positions(10, **arguments)
    player = portable.Player(checkpoint_of(network, **arguments))
    logits = player.logits(obs)
    assert np.allclose(logits, network(torch.from_numpy(obs))[0], atol=1e-3)
    for size in 1, 7:
        parts = [player.logits(obs[start : start + size]) for start in range(0, 294, size)]
        assert np.array_equal(np.concatenate(parts), logits[:294])


def test_stored_weights_keep_their_meaning():
    """These figures change only if a fact or layer does, which needs a new checkpoint version."""
    network, rng = TorchNetwork().requires_grad_(False), np.random.RandomState(0)
    for weight in network.parameters():
        weight[:] = torch.tensor(rng.normal(0, 0.2, weight.shape))
    env = EasthavenVectorEnv(8, reveal=True, rules="strict")
    obs, _ = env.reset(seed=0)
    for _ in range(12):
        obs = env.step(env.action_masks().argmax(1))[0]
    logits, values = network(torch.from_numpy(obs))
    figures = [float(figure) for figure in (logits.mean(), logits.std(), values.mean())]
    assert figures == pytest.approx([7.98004, 7.65306, 1.03917], rel=1e-4)


def test_only_weights_trained_with_reveal_read_hidden_cards(network):
    hidden, shown = (EasthavenVectorEnv(8, reveal=r).reset(seed=0)[0] for r in (False, True))
    for reveal in False, True:
        player = portable.Player(checkpoint_of(network, reveal=reveal))
        assert np.array_equal(player.logits(hidden), player.logits(shown)) != reveal


@pytest.mark.filterwarnings("ignore")
def test_a_trace_follows_its_input(network, seen):
    traced = torch.jit.trace(network, tensors(seen, slice(3)))
    assert torch.allclose(traced(*tensors(seen))[0], network(*tensors(seen))[0], atol=1e-4)


def test_it_compiles_as_one_graph(network, seen):
    compiled = torch.compile(network, fullgraph=True, backend="eager")
    assert torch.equal(compiled(*tensors(seen))[0], network(*tensors(seen))[0])


def test_draws_follow_the_chances_and_never_take_a_zero(monkeypatch):
    torch.manual_seed(0)
    chances = torch.tensor([0, 0.25, 0, 0.7, 0.05, 0]).expand(20_000, -1)
    assert torch.allclose(draw(chances).bincount(minlength=6) / 20_000, chances[0], atol=0.01)
    for extreme, action in (0.0, 4), (1 - 2**-24, 1):
        monkeypatch.setattr(torch, "rand_like", lambda t, u=extreme: torch.full_like(t, u))
        assert draw(chances[:1]) == action


def test_the_policy_is_sb3s_distribution_and_survives_saving(seen, tmp_path):
    env = EasthavenVecEnv(8, on_illegal="raise")
    model = MaskablePPO(TorchPolicy, env, n_steps=8, n_epochs=2, policy_kwargs={"width": 8}, seed=0)
    before = copy.deepcopy(model.policy.state_dict())
    policy = model.learn(128).policy.cpu()
    assert all(not torch.equal(before[name].cpu(), w) for name, w in policy.state_dict().items())
    obs, masks = tensors(seen)
    actions, values, log_probs = policy(obs, action_masks=masks.numpy())
    stock = policy.get_distribution(obs, masks.numpy())
    expected = values, stock.log_prob(actions), stock.entropy()
    for ours, theirs in zip(policy.evaluate_actions(obs, actions, masks), expected, strict=True):
        assert torch.allclose(ours, theirs, atol=1e-5)
    assert torch.allclose(log_probs, expected[1], atol=1e-5)
    assert torch.equal(policy.predict_values(obs), values)

    model.save(tmp_path / "model.zip")
    policy.save(tmp_path / "policy.pt")
    for loaded in (
        MaskablePPO.load(tmp_path / "model.zip"),
        TorchPolicy.load(tmp_path / "policy.pt"),
    ):
        chosen, _ = loaded.predict(obs.numpy(), action_masks=masks.numpy(), deterministic=True)
        assert np.array_equal(chosen, policy.network.act(obs.numpy(), masks.numpy()))


def test_a_checkpoint_plays_as_the_network_does(network, tmp_path):
    checkpoint_of(network).save(tmp_path / "checkpoint.npz")
    state = torch.get_rng_state()
    loaded = TorchNetwork.load(tmp_path)
    assert torch.equal(state, torch.get_rng_state())
    limits = {"deals": "0-19", "max_episode_steps": 40}
    assert evaluate(load(tmp_path), **limits).rows == evaluate(loaded.act, **limits).rows


def test_a_run_trains_resumes_and_plays(seen, tmp_path):
    small = {"num_envs": 16, "rollout_steps": 4, "batch_size": 32, "threads": 1}
    trainer = Trainer(Settings(steps=128, network="torch", **small))
    trainer.update()
    trainer = Trainer.restore(trainer.checkpoint(), trainer.settings)
    trainer.update()
    trainer.checkpoint().save(tmp_path / "checkpoint.npz")
    obs, masks = (part[::10] for part in seen)
    chosen, _ = trainer.model.predict(obs, action_masks=masks, deterministic=True)
    assert trainer.share_done == 1 and np.array_equal(load(tmp_path)(obs, masks), chosen)


def test_playing_needs_no_torch_and_the_module_no_sb3(network, tmp_path):
    checkpoint_of(network).save(tmp_path / "checkpoint.npz")
    code = f"""
import sys, easthaven_agents, easthaven_env
easthaven_env.evaluate(easthaven_agents.load({str(tmp_path)!r}), "0", max_episode_steps=3)
assert "torch" not in sys.modules
import easthaven_agents.torch_network
assert "torch" in sys.modules and "stable_baselines3" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bad_input_names_its_cause(network, seen, tmp_path):
    obs, masks = tensors(seen)
    damaged = checkpoint_of(network)
    del damaged.arrays["network.table.bias"]
    damaged.save(tmp_path / "checkpoint.npz")
    for call, cause in (
        (lambda: TorchNetwork(0), "width must be from 1"),
        (lambda: network(obs.numpy()), "obs must be a tensor"),
        (lambda: network(obs[:, :219]), r"obs must have shape \(\.\.\., 438\)"),
        (lambda: network(obs, masks[:, :1]), "masks must have shape"),
        (lambda: network(obs, masks[:3]), "masks must have shape"),
        (lambda: network.act(obs / 52, masks), "normalised"),
        (lambda: network.act(obs, masks & False), "allows some action"),
        (lambda: TorchNetwork.load(SHIPPED / "network.npz"), "holds a 'cards' network"),
        (lambda: TorchNetwork.load(tmp_path), "needs network.table.bias"),
        (lambda: load(tmp_path), "needs network.table.bias"),
        (lambda: TorchPolicy(net_arch=[64]), "unknown TorchPolicy option 'net_arch'"),
    ):
        with pytest.raises(EasthavenError, match=cause):
            call()


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("cuda:99", "torch", "no device cuda:99"),
        ("cuda:200", "torch", "device '?cuda:200"),
        ("meta", "torch", "no device meta"),
        ("gpu", "torch", "unknown device 'gpu'"),
        (0, "torch", "unknown device 0"),
        ("cuda", "cards", "CPU only; for cuda, set network=torch"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(name, kind, cause):
    with pytest.raises(EasthavenError, match=cause):
        check_device(name, kind)


def test_a_device_that_is_there_is_taken(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert check_device("CUDA:1", "torch") == torch.device("cuda", 1)
    assert check_device("cpu", "cards") == torch.device("cpu")
    with pytest.raises(EasthavenError, match="finds 2 of its type"):
        check_device("cuda:2", "torch")
