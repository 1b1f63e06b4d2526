"""A network with the same weights for every card, in plain torch operations."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.players import portable
from easthaven_env import ACTIONS, OBSERVATION_SIZE, EasthavenError
from easthaven_env._util.checks import brief, require, switch, whole_number
from easthaven_env._util.files import PathLike, write_atomically
from easthaven_env.evaluation.identity import digest
from easthaven_env.game.observation import byte_rows

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "train")

__all__ = ["TorchNetwork"]

_MASKED = -1e8
# The policy starts nearly uniform.
_GAINS = {"source": 0.5, "destination": 0.1, "foundation": 0.1, "deal_resign_value": 0.1}


class TorchNetwork(torch.nn.Module):
    """Scores all 418 actions, and the position, from the raw observation.

    It runs on any device, and can be traced, compiled and exported.

    Args:
        width: The number of units for each card and column, from 1 to 1,024. The table gets twice
            as many.

    Attributes:
        task: The task that `evaluate` plays with `act`, such as `{"level": 2}`. `load` sets it.

    Raises:
        EasthavenError: If `width` is out of range.

    Example:
        ```python
        network = TorchNetwork()
        logits, values = network(torch.from_numpy(obs), torch.from_numpy(masks))
        print(evaluate(network.act, "validation"))
        ```
    """

    def __init__(self, width: int = portable.WIDTH) -> None:
        super().__init__()
        self.width = whole_number("width", width, 1, 1024)
        self.task: dict[str, Any] = {}
        for name, values in portable.CONSTANTS.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        for name, (inputs, outputs) in portable.layer_sizes(self.width).items():
            layer = torch.nn.Linear(inputs, outputs, bias=name not in portable.WITHOUT_BIAS)
            torch.nn.init.normal_(layer.weight, std=_GAINS.get(name, 1) * inputs**-0.5)
            if layer.bias is not None:
                torch.nn.init.zeros_(layer.bias)
            self.add_module(name, layer)
        # Weights trained under standard rules then play other rules unsurprised.
        torch.nn.init.zeros_(self.get_parameter("table.weight")[:, -portable.RULE_FACTS :])

    @classmethod
    def load(cls, path: PathLike) -> "TorchNetwork":
        """Read the weights of an `easthaven train --set network=torch` run, without unpickling.

        Args:
            path: The run's folder, or its `checkpoint.npz`.

        Returns:
            The network, on the CPU.

        Raises:
            EasthavenError: If the file is missing or damaged, or holds another network.
        """
        checkpoint = Checkpoint.load(path)
        if (kind := checkpoint.header.get("network")) != "torch":
            raise EasthavenError(
                f"{path} holds a {brief(kind)} network; train one with --set network=torch"
            )
        with torch.random.fork_rng(devices=[]):  # Loading draws nothing from the caller's stream.
            network = cls()
        for name, weight in network.named_parameters():
            weight.data = torch.tensor(checkpoint.array(f"network.{name}", tuple(weight.shape)))
        network.task = checkpoint.task
        return network

    def forward(
        self, obs: torch.Tensor, masks: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Score a position, or a batch of any shape.

        Args:
            obs: `(..., 438)`, of any dtype, with the values that the environment gave. Normalised
                values give nonsense, which traceable code cannot check.
            masks: `(..., 418)`, of any dtype, nonzero for the allowed actions.

        Returns:
            Logits `(..., 418)` and values `(...)`. Masked actions get -1e8, or less far down in
            float16: a finite number, so that entropies stay finite.

        Raises:
            EasthavenError: If a shape is wrong.
        """
        _check_shape("obs", obs, OBSERVATION_SIZE)
        rows = obs.reshape(-1, OBSERVATION_SIZE).to(self._like.dtype)
        logits, values = portable.forward(torch, self, rows, torch.relu_)
        logits, values = logits.reshape(*obs.shape[:-1], ACTIONS), values.reshape(obs.shape[:-1])
        if masks is not None:
            _check_shape("masks", masks, ACTIONS, obs.shape[:-1])
            lowest = max(_MASKED, torch.finfo(logits.dtype).min / 2)
            logits = torch.where(masks.bool(), logits, lowest)
        return logits, values

    @property
    def _like(self) -> torch.Tensor:
        """A tensor of the network's dtype, on its device."""
        return self.ranks  # type: ignore[return-value]

    @torch.no_grad()
    def act(self, observations: Any, masks: Any, sample: bool = False) -> NDArray[np.int64]:
        """Choose allowed actions. This is a policy, as `easthaven_env.evaluate` takes.

        Args:
            observations: A NumPy array `(batch, 438)`.
            masks: A NumPy array `(batch, 418)`.
            sample: Draw from the policy with torch's generator, instead of taking the highest
                logit. Early in training, the highest logit may dither until the step limit.

        Returns:
            A NumPy array `(batch,)`, whatever the network's device.

        Raises:
            EasthavenError: If the arrays are not observations and their masks.
        """
        rows = byte_rows("observations", observations, OBSERVATION_SIZE)
        allowed = byte_rows("masks", masks, ACTIONS)
        if len(rows) != len(allowed) or not allowed.any(axis=1).all():
            raise EasthavenError("each observation needs a mask that allows some action")
        logits, _ = self(*(torch.from_numpy(a).to(self._like.device) for a in (rows, allowed)))
        actions = draw(logits.softmax(1)) if switch("sample", sample) else logits.argmax(1)
        return actions.cpu().numpy()

    def identity(self) -> dict[str, Any]:
        """A digest of the weights as they are now, by which saved work knows its agent."""
        return {"weights": digest(self.state_dict())}

    def export_onnx(self, path: PathLike) -> None:
        """Write the network as one ONNX file, for any batch size. This needs the `onnx` extra.

        Its inputs are `observations`, uint8 `(batch, 438)`, and `masks`, bool `(batch, 418)`. Its
        outputs are `logits`, float32 `(batch, 418)`, and `values`, float32 `(batch,)`.

        Args:
            path: The file to write. It appears whole or not at all.

        Raises:
            EasthavenError: If the extra is missing or the file cannot be written.
        """
        require("onnxscript", "onnx")
        obs = torch.zeros(2, OBSERVATION_SIZE, dtype=torch.uint8)
        program = torch.onnx.export(
            copy.deepcopy(self).to("cpu", torch.float32).eval(),
            (obs, torch.ones(2, ACTIONS, dtype=torch.bool)),
            input_names=["observations", "masks"],
            output_names=["logits", "values"],
            dynamic_shapes=[{0: torch.export.Dim("batch")}] * 2,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        write_atomically(path, _without_traces(program.model_proto).SerializeToString())


def _without_traces(message: Any) -> Any:
    """Clear the exporter's notes from an ONNX model: its stack traces name this machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _without_traces(part)
    return message


def _check_shape(name: str, values: Any, width: int, batch: Any = None) -> None:
    if not isinstance(values, torch.Tensor):
        raise EasthavenError(f"{name} must be a tensor, not {type(values).__name__}")
    shape = tuple(values.shape)
    if shape != (*(shape[:-1] if batch is None else batch), width):
        wanted = ", ".join(map(str, [*(["..."] if batch is None else batch), width]))
        raise EasthavenError(f"{name} must have shape ({wanted}), not {shape}")


def draw(chances: torch.Tensor) -> torch.Tensor:
    """Draw an index for each row, with one random number where `multinomial` takes 418."""
    # A GPU's running sum may creep up over zeros, so those are set aside.
    running = chances.cumsum(1) * chances.sign()
    total = running.amax(1, keepdim=True)
    return torch.minimum(running, total * (1 - torch.rand_like(total))).argmax(1)
