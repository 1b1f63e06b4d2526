"""A real small language model is served, evaluated and trained. This downloads the model."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BIN = Path(sys.executable).parent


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


def test_the_grpo_example_trains_and_saves_a_model(tmp_path):
    example = Path(__file__).parent.parent / "examples" / "trl_grpo.py"
    words = "--model", MODEL, "--steps", "3", "--replies", "4", "--max-tokens", "12"
    printed = run(sys.executable, example, *words, "--out", tmp_path)
    print(printed)
    assert printed.count("rewards/env_reward/mean") == 3
    assert (tmp_path / "model.safetensors").exists()
