"""What a bug report needs to say about an installation."""

import platform
import sys
from contextlib import suppress
from importlib import metadata

from llvmlite import binding

from easthaven_env import __version__
from easthaven_env.engine.compiler.cache import folders
from easthaven_experiments.bench.timing import describe_machine

_PACKAGES = "gymnasium numpy numba llvmlite torch stable-baselines3 sb3-contrib scipy jax ray"


def describe_installation() -> dict[str, str]:
    machine = describe_machine()
    found = {
        "easthaven": __version__,
        "python": f"{platform.python_version()} at {sys.executable}",
        "system": platform.platform(),
        "CPU": f"{machine['processor']} ({binding.get_host_cpu_name()}), {machine['cores']} cores",
    }
    for name in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    caches = (f"{folder} ({len([*folder.glob('*.nbc')])} kernels)" for folder in folders())
    return found | {"kernel cache": ", then ".join(caches)}
