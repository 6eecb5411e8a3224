"""Runs many seeds on every core: python -m tests.simulation.soak"""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from dataclasses import replace
from multiprocessing import Pool

from tests.simulation.run import Run
from tests.simulation.scenario import draw


def play(seed, *, persistent=True):
    started = time.process_time()
    scenario = draw(seed)
    run = Run(scenario if persistent else replace(scenario, persistent_faults=()))
    violation = run.play()
    return seed, violation, run.counts, time.process_time() - started


def report(seed, violation):
    return f"seed {seed}: {violation}\n  python -m tests.simulation.replay {seed}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10_000, help="how many")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    totals, failed, cpu = Counter(), 0, 0.0
    with Pool(arguments.jobs, initializer=gc.set_threshold, initargs=(50_000,)) as pool:
        for done, (seed, violation, counts, seconds) in enumerate(pool.imap(play, seeds), start=1):
            totals += counts
            cpu += seconds
            if violation:
                failed += 1
                print(report(seed, violation), flush=True)
            if done % 250 == 0 or done == len(seeds):
                print(f"{done:,} seeds, {failed} failed, {cpu:,.0f} s of CPU", flush=True)
    for name, count in totals.most_common():
        print(f"{count:12,} {name}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
