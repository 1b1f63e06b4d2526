"""Keep the import paths of 0.1.0 working, in programs and inside pickles."""

import importlib
import sys

_FOLDERS = {
    "_plumbing": "cluster files parallel typed_text",
    "evaluation": "intervals report report_files",
    "game": "batch deal_lists deals move_lists notation observation position position_text rules "
    "sampling verdicts",
}


def keep_old_paths() -> None:
    """Make `easthaven_env.rules` another name for `easthaven_env.game.rules`, and so on."""
    package = sys.modules["easthaven_env"]
    for folder, names in _FOLDERS.items():
        for name in names.split():
            module = importlib.import_module(f"easthaven_env.{folder}.{name}")
            sys.modules[f"easthaven_env.{name}"] = module
            setattr(package, name, module)
