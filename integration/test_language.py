"""A real small language model is served, evaluated and trained. This downloads the model."""

import json
import os
import random
import re
import runpy
import socket
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import pytest

from easthaven_env import parse_deals
from easthaven_env.text import GameTools
from easthaven_env.wrappers import EndWhenLost

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BIN = Path(sys.executable).parent
EXAMPLE = Path(__file__).parent.parent / "examples" / "trl_grpo.py"


def run(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = "serve", MODEL, "--dtype", "float32", "--host", "127.0.0.1", "--port", str(port)
    with subprocess.Popen([BIN / "transformers", *words]) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def test_a_served_model_is_evaluated(address, tmp_path):
    words = "evaluate", f"chat:{MODEL},max_tokens=8", "--deals", "level1:0", "--json"
    env = os.environ | {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "not-needed"}
    printed = run(BIN / "easthaven", *words, "--transcripts", tmp_path / "t.jsonl", env=env)
    (report,) = json.loads(printed)["reports"]
    lines = (tmp_path / "t.jsonl").read_text().splitlines()
    assert report["games"] == 1 and report["tokens"]["requests"] == len(lines) >= 3
    assert report["tokens"]["prompt"] > 300 * len(lines)


def test_trl_trains_on_a_dataset_as_it_is(tmp_path):
    from datasets import load_dataset
    from trl import SFTConfig, SFTTrainer

    run(BIN / "easthaven", "dataset", "greedy", tmp_path / "g.jsonl", "--deals", "level1:train[:2]")
    games = load_dataset("json", data_files=str(tmp_path / "g.jsonl"), cache_dir=str(tmp_path))
    config = SFTConfig(
        str(tmp_path), max_steps=1, per_device_train_batch_size=1, use_cpu=True, bf16=False
    )
    assert SFTTrainer(MODEL, config, train_dataset=games["train"]).train().training_loss > 0


@pytest.fixture
def caller(tmp_path):
    """The model knows no tools, so it gets a template that has them, and a short lesson."""
    from datasets import Dataset
    from transformers import AutoTokenizer
    from trl import SFTConfig, SFTTrainer
    from trl.chat_template_utils import qwen2_5_training_chat_template

    tools, rng, lessons = GameTools(), random.Random(0), []
    for deal in parse_deals("level1:train[100:124]"):
        text, messages = tools.reset(deal=deal), []
        for role in "user", "tool":
            shown = text[text.rindex("stock:") :]
            # Moves that earn a reward, so that the games of a group differ in their returns.
            move = rng.choice(re.findall(r"\w\w>F", shown) or shown.split()[-1:])
            call = {"type": "function", "function": {"name": "play", "arguments": {"move": move}}}
            messages += [{"role": role, "content": shown}]
            messages += [{"role": "assistant", "content": "", "tool_calls": [call]}]
            text = tools.play(move)
        lessons.append({"messages": messages})
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = qwen2_5_training_chat_template
    config = SFTConfig(
        str(tmp_path / "caller"),
        num_train_epochs=1,
        per_device_train_batch_size=1,
        learning_rate=2e-4,
        assistant_only_loss=True,
        gradient_checkpointing=False,
        use_cpu=True,
        bf16=False,
    )
    lessons = Dataset.from_list(lessons)
    trainer = SFTTrainer(MODEL, config, train_dataset=lessons, processing_class=tokenizer)
    trainer.train()
    trainer.save_model()
    return config.output_dir


def replayed(deal, messages):
    """The moves that a game's messages call for, and their return in the env."""
    env, total = EndWhenLost(gym.make("easthaven_env:Easthaven-Text-v0")), 0
    env.reset(options={"deal": deal})
    calls = [call["function"] for message in messages for call in message.get("tool_calls", ())]
    moves = [call["arguments"].get("move") for call in calls if call["name"] == "play"]
    for move in filter(None, moves):
        _, reward, terminated, truncated, _ = env.step(f"\\boxed{{{move}}}")
        total += reward
        if terminated or truncated:
            break
    return moves, total


def test_the_grpo_example_trains_on_the_returns_of_the_env(caller, tmp_path, monkeypatch):
    from trl import GRPOTrainer

    score, groups = GRPOTrainer._calculate_rewards, []

    def checked(trainer, rows, prompts, completions, *rest):
        rewards = score(trainer, rows, prompts, completions, *rest)
        (deal,) = {row["deal"] for row in rows}
        games = [replayed(deal, messages) for messages in completions]
        print(deal, games)
        groups.append(rewards[:, 0].tolist())
        assert groups[-1] == [total for _, total in games]
        return rewards

    monkeypatch.setattr(GRPOTrainer, "_calculate_rewards", checked)
    words = "--steps", "3", "--games", "3", "--max-tokens", "340", "--end-when-lost"
    monkeypatch.setattr(sys, "argv", ["", "--model", caller, "--out", str(tmp_path), *words])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert len(groups) == 3 and any(len(set(group)) > 1 for group in groups)
    before, after = (Path(folder, "model.safetensors") for folder in (caller, tmp_path))
    assert before.read_bytes() != after.read_bytes()
