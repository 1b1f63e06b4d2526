"""The whole benchmark, and its tables."""

from collections.abc import Callable
from typing import Any

from easthaven_env.errors import MissingExtraError
from easthaven_experiments.bench import ours, peers
from easthaven_experiments.bench.footprint import measure_footprint
from easthaven_experiments.bench.timing import describe_machine, measure
from easthaven_experiments.formatting import Table

BATCHES = (1, 4, 16, 64, 256, 1024, 4096, 16384)
MAIN, LARGE = 1024, 16384
VECTOR = "Easthaven vector"
_PAIRS = (
    ((VECTOR, MAIN), ("CartPole vector", MAIN)),
    ((VECTOR, MAIN), ("OpenSpiel solitaire", 1)),
    ((VECTOR, MAIN), ("Pgx 2048", MAIN)),
    (("Easthaven single", 1), ("CartPole single", 1)),
    (("Easthaven SB3 adapter", MAIN), ("Easthaven in DummyVecEnv", MAIN)),
    ((f"{VECTOR}, 2 threads", LARGE), (VECTOR, LARGE)),
    ((VECTOR, LARGE), (VECTOR, MAIN)),
)


def run_benchmark(
    quick: bool = False, repeats: int = 9, progress: Callable[[float], object] = lambda _: None
) -> dict[str, Any]:
    """`quick` takes few steps and leaves out the sweep, the optional peers, start-up and memory."""
    steps, single_steps = (20, 500) if quick else (200, 10_000)
    groups = [
        ours.vector_cases(batch, max(steps, single_steps // batch))
        for batch in ((MAIN,) if quick else BATCHES)
    ]
    groups += [ours.single_cases(single_steps), peers.cartpole_cases(MAIN, steps, single_steps)]
    if not quick:
        groups += [ours.vector_cases(LARGE, steps, threads=2), ours.sb3_cases(MAIN, 80)]
        groups += [peers.open_spiel_cases(single_steps), peers.pgx_cases(MAIN, steps)]
    cases, skipped = [], []
    for group in groups:
        try:
            cases += list(group)
        except MissingExtraError as error:
            skipped.append(f"skipped some cases: {error}")
    return {
        "format": "easthaven-bench",
        "version": 1,
        "machine": describe_machine(),
        "repeats": repeats,
        "skipped": skipped,
        "cases": measure(cases, repeats, progress),
        "footprint": {} if quick else measure_footprint(100_000_000),
    }


def find(
    results: dict[str, Any], env: str, batch: int, workload: str, sampling: bool = False
) -> Any:
    wanted = {"env": env, "batch": batch, "workload": workload, "sampling": sampling}
    return next((case for case in results["cases"] if wanted.items() <= case.items()), None)


def _short(rate: float) -> str:
    return f"{rate / 1e6:.3g}M" if rate >= 999_500 else f"{rate / 1e3:.3g}k"


def speed_table(results: dict[str, Any], batches: tuple[int, ...] = BATCHES) -> Table:
    header = ["Env", "Games", "Workload", "Steps/s", "Quartiles", "Wall ns", "CPU ns", "Bytes"]
    rows = []
    for case in results["cases"]:
        if not case["sampling"] and case["batch"] in batches:
            sampled = find(results, case["env"], case["batch"], case["workload"], sampling=True)
            row = [
                case["env"],
                f"{case['batch']:,}",
                case["workload"],
                _short(case["steps_per_second"]),
            ]
            row.append("-".join(map(_short, case["quartiles"])))
            row += [f"{case[name]:,.0f}" for name in ("wall_ns", "cpu_ns", "bytes_per_step")]
            rows.append([*row, _short(sampled["steps_per_second"]) if sampled else "-"])
    return [*header, "With sampling"], rows


def ratio_table(results: dict[str, Any]) -> Table:
    rows = []
    for us, them in _PAIRS:
        if find(results, *us, "random") and (fallback := find(results, *them, "random")):
            ratios = [
                find(results, *us, load)["steps_per_second"]
                / (find(results, *them, load) or fallback)["steps_per_second"]
                for load in ours.WORKLOADS
            ]
            names = [f"{env} ({batch:,})" for env, batch in (us, them)]
            rows.append([*names, *(f"{ratio:.3g}x" for ratio in ratios)])
    return ["Step alone (games)", "Against", "Random play", "Greedy play"], rows


def footprint_table(results: dict[str, Any]) -> Table:
    figures = results["footprint"]
    labels = {
        "first_step_cold_seconds": "Interpreter start to first step, nothing compiled (s)",
        "first_step_warm_seconds": "The same with a warm cache (s)",
        "help_seconds": "easthaven --help (s)",
        "bytes_per_game": "Resident bytes a game, with its outputs and spaces",
        "growth_bytes": f"Resident bytes gained over {figures.get('steps', 0):,} steps",
    }
    return ["Figure", "Measured"], [[labels[k], f"{figures[k]:,}"] for k in labels if k in figures]
