"""Runs Passoff and its peers in turn, and prints each figure's median and its ratio to the first row's."""

import argparse
from statistics import median

from benchmarks import cores, gateway, latency, promises, store, workers

BENCHMARKS = gateway.BENCHMARKS | workers.BENCHMARKS | latency.BENCHMARKS | promises.BENCHMARKS | store.BENCHMARKS
BENCHMARKS |= cores.BENCHMARKS

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("names", nargs="*", help=f"Any of: {', '.join(BENCHMARKS)}. All by default.")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--no-peers", action="store_true")
options = parser.parse_args()

for name in options.names or BENCHMARKS:
    entrants = dict(list(BENCHMARKS[name].items())[: 1 if options.no_peers else None])
    rounds = [{who: run() for who, run in entrants.items()} for _ in range(options.runs)]
    medians = {who: {unit: median(each[who][unit] for each in rounds) for unit in rounds[0][who]} for who in entrants}
    first = next(iter(medians.values()))
    print(name)
    for who, figures in medians.items():
        cells = [
            f"{value:,.{0 if value >= 100 else 1}f} {unit}"
            + ("" if figures is first else f" (first/this {first[unit] / value:.2f})")
            for unit, value in figures.items()
        ]
        print(f"  {who:<34} {'; '.join(cells)}", flush=True)
