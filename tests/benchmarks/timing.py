"""Side-by-side timing, shared by the benchmarks."""

import os
import statistics
import time


def use_one_core():
    """Pin this process to one core. Call it before importing the libraries under test, which size their pools then."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def median_seconds(contenders, repeats=5):
    """Time each function of a {name: function} in turns, after one warm-up call, so that drift hits all alike."""
    for function in contenders.values():
        function()
    times = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, function in contenders.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def print_ratios(work, seconds):
    """Print a Markdown row for each peer; `seconds["ours"]` is the reference."""
    for name, taken in seconds.items():
        if name != "ours":
            ours = seconds["ours"]
            print(f"| {work} | {ours * 1e3:.4g} ms | {name} | {taken * 1e3:.4g} ms | {taken / ours:.1f}x |", flush=True)
