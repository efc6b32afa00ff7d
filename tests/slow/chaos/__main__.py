import argparse
import sys

from tests.slow.chaos.run import run_chaos

parser = argparse.ArgumentParser(prog="make chaos ARGS=")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--jobs", type=int, default=5000)
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--without-lease-guard", action="store_true", help="Shows that the ledger can tell.")
options = parser.parse_args()

facts, violations = run_chaos(options.seed, options.jobs, options.faults, guard=not options.without_lease_guard)
for name, count in (facts | violations).items():
    print(f"{count:>8}  {name}")
sys.exit(any(violations.values()))
