"""The whole benchmark, and its tables."""

from collections.abc import Callable, Iterable
from typing import Any

from easthaven_env.errors import MissingExtraError
from easthaven_experiments.bench import jax_env, ours, peers, search
from easthaven_experiments.bench.footprint import measure_footprint
from easthaven_experiments.bench.timing import Case, describe_machine, measure
from easthaven_experiments.formatting import Table

BATCHES = (1, 4, 16, 64, 256, 1024, 4096, 16384)
MAIN, LARGE = 1024, 16384
VECTOR = "Easthaven vector"
_LOADS = "Random play", "Greedy play"
Named = tuple[str, int]  # A case's name and batch.
_PAIRS = (
    ((VECTOR, MAIN), ("CartPole vector", MAIN)),
    ((VECTOR, MAIN), ("OpenSpiel solitaire", 1)),
    ((VECTOR, MAIN), ("Pgx 2048", MAIN)),
    (("Easthaven single", 1), ("CartPole single", 1)),
    (("Easthaven SB3 adapter", MAIN), ("Easthaven in DummyVecEnv", MAIN)),
    ((VECTOR, LARGE), (VECTOR, MAIN)),
    ((jax_env.JAX_ENV, MAIN), ("Pgx 2048", MAIN)),
)


def run_benchmark(
    quick: bool = False, repeats: int = 9, progress: Callable[[float], object] = lambda _: None
) -> dict[str, Any]:
    """`quick` takes few steps and leaves out the sweep, optional peers and threads."""
    steps, single_steps = (20, 500) if quick else (200, 10_000)
    groups = [
        ours.vector_cases(batch, max(steps, single_steps // batch))
        for batch in ((MAIN,) if quick else BATCHES)
    ]
    groups += [ours.single_cases(single_steps), peers.cartpole_cases(MAIN, steps, single_steps)]
    extras = [ours.option_cases(option, MAIN, steps) for option in ours.OPTIONS]
    extras.append(search.search_cases(MAIN, steps))
    if not quick:
        groups += [ours.vector_cases(LARGE, steps, threads=2), ours.sb3_cases(MAIN, 80)]
        groups += [peers.open_spiel_cases(single_steps), peers.pgx_cases(MAIN, steps)]
        groups.append(jax_env.jax_cases(MAIN, steps))
        extras += [ours.option_cases(ours.NO_COPY, LARGE, steps, count) for count in (1, 2)]
        extras += [search.open_spiel_children()]
    skipped: list[str] = []
    cases = _available(groups, skipped)
    measured = measure(cases + _available(extras, skipped), repeats, progress)
    return {
        "format": "easthaven-bench",
        "version": 1,
        "machine": describe_machine(),
        "repeats": repeats,
        "skipped": skipped,
        "cases": measured[: len(cases)],
        "extras": measured[len(cases) :],  # Results from 0.1.0 lack this.
        "footprint": {} if quick else measure_footprint(100_000_000),
    }


def _available(groups: list[Any], skipped: list[str]) -> list[Case]:
    cases: list[Case] = []
    for group in groups:
        try:
            cases += list(group)
        except MissingExtraError as error:
            skipped.append(f"skipped some cases: {error}")
    return cases


def find(
    results: dict[str, Any], env: str, batch: int, workload: str, sampling: bool = False
) -> Any:
    wanted = {"env": env, "batch": batch, "workload": workload, "sampling": sampling}
    cases = results["cases"] + results.get("extras", [])
    return next((case for case in cases if wanted.items() <= case.items()), None)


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


def _ratios(results: dict[str, Any], us: Named, them: Named) -> list[str]:
    """One for each workload, or none if a case was not run. Peers play at random in both."""
    if not (find(results, *us, "random") and (fallback := find(results, *them, "random"))):
        return []
    pairs = [(find(results, *us, w), find(results, *them, w) or fallback) for w in ours.WORKLOADS]
    return [f"{a['steps_per_second'] / b['steps_per_second']:.3g}x" if a else "-" for a, b in pairs]


def _ratio_rows(results: dict[str, Any], pairs: Iterable[tuple[list[str], Named, Named]]) -> Any:
    rows = ((labels, _ratios(results, us, them)) for labels, us, them in pairs)
    return [labels + ratios for labels, ratios in rows if ratios]


def ratio_table(results: dict[str, Any]) -> Table:
    pairs = [([f"{env} ({batch:,})" for env, batch in pair], *pair) for pair in _PAIRS]
    return ["Step alone (games)", "Against", *_LOADS], _ratio_rows(results, pairs)


def option_table(results: dict[str, Any]) -> Table:
    cases = [*((option, MAIN) for option in ours.OPTIONS), (ours.NO_COPY, LARGE)]
    pairs = [([name, f"{batch:,}"], (name, batch), (VECTOR, batch)) for name, batch in cases]
    return ["Against the defaults", "Games", *_LOADS], _ratio_rows(results, pairs)


def thread_table(results: dict[str, Any]) -> Table:
    names = VECTOR, ours.NO_COPY
    pairs = [([name], (f"{name}, 2 threads", LARGE), (name, LARGE)) for name in names]
    return [f"Two threads against one, {LARGE:,} games", *_LOADS], _ratio_rows(results, pairs)


def search_table(results: dict[str, Any]) -> Table:
    children, step = (search.CHILDREN, search.PARENTS), (VECTOR, MAIN)
    pairs = [(children, step), (children, (search.SPIEL_CHILDREN, search.PARENTS))]
    pairs += [((name, MAIN), step) for name in (search.READ, search.REDRAW, search.STATE)]
    rows = []
    for us, them in pairs:
        if ratios := _ratios(results, us, them):
            rate = _short(find(results, *us, "random")["steps_per_second"])
            against = "A vector step" if them == step else them[0]
            rows.append([us[0], f"{us[1]:,}", rate, against, ratios[0]])
    return ["Call", "Games given", "Games made a second", "Against", "Ratio"], rows


def footprint_table(results: dict[str, Any]) -> Table:
    figures = results["footprint"]
    labels = {
        "first_step_warm_seconds": "Interpreter start to first step, with a warm cache (s)",
        "jax_first_step_seconds": "JAX env: import, compile and first step of 1,024 games (s)",
        "help_seconds": "easthaven --help (s)",
        "bytes_per_game": "Resident bytes a game, with its outputs and spaces",
        "growth_bytes": f"Resident bytes gained over {figures.get('steps', 0):,} steps",
    }
    return ["Figure", "Measured"], [[labels[k], f"{figures[k]:,}"] for k in labels if k in figures]
