"""What a policy or a learner is made of, so that saved work is continued only by its maker."""

import argparse
import ast
import dis
import hashlib
import importlib.util
import inspect
import math
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from easthaven_env._version import __version__
from easthaven_env.evaluation.policies import BuiltInPolicy, has_memory

_MOST_OBJECTS, _MOST_VALUES = 50_000, 2**20  # A policy may hold a dataset or a replay buffer.
_LIBRARY_DEPTH = 4  # How far into a library's objects weights are looked for.
_CHANGES = "append", "add", "extend", "insert", "update", "setdefault", "pop", "clear"
_OURS = "easthaven_env", "easthaven_agents", "easthaven_experiments"
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def identity(maker: Any) -> dict[str, Any]:
    """The identity of a policy or learner, as JSON data.

    It holds the package's `version`, and whatever the `identity()` of one of our agents returns.
    A user's own has its `source`, and digests of its `code`, which is its module's file and the
    user's files that this imports; of its `weights`, which are the torch modules, arrays of floats
    and agents of ours that it reads, or None; and of its `settings`, which are the other values.
    """
    if states_identity(maker):
        return {"version": __version__, "source": type(maker).__name__} | maker.identity()
    parts = _Parts(maker)
    return {
        "version": __version__,
        "source": ", ".join(parts.names[:1]) or type(maker).__name__,
        "code": _hash(sorted(map(_hash, _sources(parts.modules)))),
        "weights": _hash(parts.weights) if parts.weights else None,
        "settings": _hash(parts.settings),
    }


def settings_of(function: Any) -> str:
    """A digest of the arrays and other values that a function reads now. It opens no file."""
    parts = _Parts(function)
    return _hash([parts.weights, parts.settings])


def states_identity(maker: Any) -> bool:
    """Whether it is an agent of ours, which knows all that can change its moves."""
    is_ours = isinstance(maker, BuiltInPolicy) and _top(type(maker).__module__) in _OURS
    return is_ours and hasattr(maker, "identity")


def digest(arrays: Iterable[Any] | Mapping[str, Any]) -> str:
    """A short hash of some NumPy, JAX or torch arrays."""
    whole = hashlib.sha256()
    for array in arrays.values() if isinstance(arrays, Mapping) else arrays:
        values = array.detach().cpu().double() if hasattr(array, "detach") else array
        whole.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return whole.hexdigest()[:16]


def _hash(parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]


def _top(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_users(name: str | None) -> bool:
    """Whether a module is the user's own, as a notebook's is, and not a library's or ours."""
    path = getattr(sys.modules.get(name or ""), "__file__", None) or ""
    is_library = _top(name) in sys.stdlib_module_names or _top(name) in _OURS
    return not (is_library or path.startswith(_LIBRARIES))


class _Parts:
    """All that can be reached from a callable, through closures, globals and attributes."""

    def __init__(self, maker: Any) -> None:
        self.names: list[str] = []
        self.modules: set[str] = set()
        self.weights: list[Any] = []
        self.settings: list[Any] = []
        self._has_memory = has_memory(maker)
        seen: dict[int, Any] = {}
        waiting = [(maker, 0)]
        while waiting and len(seen) < _MOST_OBJECTS:
            value, depth = waiting.pop()
            if value is None or isinstance(value, int | float | str | np.generic):
                self.settings += [value] * (depth == 0)
            elif id(value) not in seen and depth <= _LIBRARY_DEPTH:
                seen[id(value)] = value
                with suppress(Exception):  # What refuses to be read is left to a replay.
                    waiting += reversed([*self._inside(value, depth)])

    def _inside(self, value: Any, depth: int) -> Iterator[tuple[Any, int]]:
        """Note what a value adds, and yield what it holds. `depth` is 0 outside libraries."""
        kind, inner = type(value), depth + (depth > 0)
        kinds = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
        if states_identity(value):
            self.weights.append(value.identity())
        elif "torch.nn.modules.module.Module" in kinds:
            self.weights.append(digest(value.state_dict()))
            for part in filter(lambda part: _is_users(type(part).__module__), value.modules()):
                yield from _attributes(part, 0, private=False)  # Torch keeps its own in those.
        elif "stable_baselines3.common.base_class.BaseAlgorithm" in kinds:
            yield value.policy, depth
        elif hasattr(kind, "__array__") and hasattr(kind, "dtype"):
            # A policy with memory changes its own arrays.
            is_weights = "float" in str(value.dtype) and depth == 0 and not self._has_memory
            sample = value.reshape(-1)[:: math.prod(value.shape) // _MOST_VALUES + 1]
            (self.weights if is_weights else self.settings).append(digest([sample]))
        elif isinstance(value, Mapping | list | tuple):
            items = value.values() if isinstance(value, Mapping) else value
            yield from ((item, inner) for item in islice(items, _MOST_OBJECTS))
        elif isinstance(value, partial):
            yield from ((item, depth) for item in (value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            yield from ((item, depth) for item in (value.__func__, value.__self__))
        elif isinstance(value, FunctionType):
            yield from self._function(value, depth)
        elif isinstance(value, type):
            for base in filter(lambda base: _is_users(base.__module__), value.__mro__):
                yield [item for name, item in vars(base).items() if name != "__doc__"], 0
        elif not isinstance(value, ModuleType) and hasattr(value, "__dict__"):
            is_plain = isinstance(value, SimpleNamespace | argparse.Namespace) or is_dataclass(kind)
            yield from _attributes(
                value, 0 if _is_users(kind.__module__) else depth + (not is_plain)
            )

    def _function(self, function: FunctionType, depth: int) -> Iterator[tuple[Any, int]]:
        is_users = _is_users(function.__module__)
        codes = list(_codes(function.__code__))
        if is_own := is_users or not self.names:  # The first may be a wrapper of ours.
            self.names.append(f"{function.__module__}:{function.__qualname__}")
            self.modules.add(function.__module__)
            self.settings += [(c.co_code, c.co_names, _constants(c)) for c in codes]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        used = {name: cell.cell_contents for name, cell in cells if CellType() != cell}
        names = [name for code in codes for name in code.co_names] if is_users else []
        used |= {name: function.__globals__[name] for name in names if name in function.__globals__}
        for module in [v for v in used.values() if inspect.ismodule(v) and _is_users(v.__name__)]:
            used |= {f"{module.__name__}.{n}": vars(module)[n] for n in names if n in vars(module)}
        changed = {name for code in codes for name in _changed_names(code)}
        for name, value in used.items():  # A count or a log of its own is no setting.
            yield value, 0 if is_own and name not in changed else depth + 1
        yield (function.__defaults__, function.__kwdefaults__), depth


def _attributes(value: Any, depth: int, private: bool = True) -> Iterator[tuple[Any, int]]:
    """An object's class and attributes. What it counts or records as it plays is no setting."""
    call = getattr(value, "forward", None) or (value.__call__ if callable(value) else None)
    changed = _changed_names(code) if (code := getattr(call, "__code__", None)) else set()
    yield type(value), depth
    for name, item in vars(value).items():
        if private or not name.startswith("_"):
            yield item, depth + (name in changed)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes(constant) if isinstance(constant, CodeType) else ()


def _constants(code: CodeType) -> list[Any]:
    return [value for value in code.co_consts if isinstance(value, int | float | str | tuple)]


@lru_cache(maxsize=1024)
def _changed_names(code: CodeType) -> set[str]:
    """The outer variables that some code assigns, or assigns into, as in `calls.append(1)`."""
    steps = [(step, step.positions[::2]) for step in dis.get_instructions(code) if step.positions]
    changes = {
        place
        for step, place in steps
        if step.opname.startswith("STORE_") or step.argval in _CHANGES
    }
    return {s.argval for s, place in steps if place in changes and isinstance(s.argval, str)}


def _sources(modules: Iterable[str]) -> list[bytes]:
    """The files of these modules, and of all the user's modules that they import anywhere."""
    folders = [Path(folder) for folder in sys.path if not folder.startswith(_LIBRARIES)]
    files = {getattr(sys.modules.get(name), "__file__", None): name for name in modules}
    waiting = [(Path(file), name) for file, name in files.items() if file]
    found: dict[Path, bytes] = {}
    while waiting:
        path, name = waiting.pop()
        if path.resolve() in found or not path.is_file():
            continue
        found[path.resolve()] = source = path.read_bytes()
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        for other in _imports(source, package):
            for stem in (folder.joinpath(*other.split(".")) for folder in folders):
                waiting += [(stem.with_suffix(".py"), other), (stem / "__init__.py", other)]
    return list(found.values())


@lru_cache(maxsize=1024)
def _imports(source: bytes, package: str) -> set[str]:
    names = set()
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
    return {name for name in names if _top(name) not in _OURS}
