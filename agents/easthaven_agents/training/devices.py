"""Check a training device. Stable-Baselines3 would fall back to the CPU without a word."""

import torch

from easthaven_env import EasthavenError
from easthaven_env._util.checks import brief


def check_device(name: str, network: str) -> torch.device:
    """The device of that name, if this machine has it and the network can train on it."""
    try:
        device = torch.device(name.strip().lower())
    except (AttributeError, RuntimeError) as error:
        raise EasthavenError(
            f"unknown device {brief(name)}; give one such as cpu, cuda, cuda:1 or mps"
        ) from error
    if device.type == "cpu":
        return device
    if network == "cards":
        raise EasthavenError(
            f"network=cards (CardPolicy) trains on the CPU only; for {device}, set network=torch"
        )
    backend = getattr(torch, device.type, None)
    count = backend.device_count() if hasattr(backend, "device_count") else 0  # type: ignore[union-attr]
    if not 0 <= (device.index or 0) < count:
        raise EasthavenError(
            f"this machine has no device {name}: torch {torch.__version__} finds {count} of the "
            f"type {device.type}"
        )
    if not backend.is_available():  # type: ignore[union-attr]
        raise EasthavenError(
            f"torch {torch.__version__} counts the device {name} but cannot use it; "
            "its driver may be too old for this torch"
        )
    return device
