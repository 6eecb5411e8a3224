"""Runs many seeds on every core: python -m tests.simulation.soak"""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from multiprocessing import Pool

from tests.simulation.run import Run
from tests.simulation.scenario import draw

_KINDS = {"persistent": "persistent_faults", "large": "list_seconds", "guided": "is_guided"}


def play(seed):
    """Returns the seed, its violation if any, its counts and its CPU seconds."""
    started = time.process_time()
    run = Run(draw(seed))
    violation = run.play()
    return seed, violation, run.counts, time.process_time() - started


def report(seed, violation):
    return f"seed {seed}: {violation}\n  python -m tests.simulation.replay {seed}"


def _prepare_worker():
    """Keeps the garbage collector off the modules, which live as long as the process."""
    gc.freeze()
    gc.set_threshold(50_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20_000, help="how many")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--only", choices=_KINDS, help="skip the seeds that are not of this kind")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    if arguments.only:
        seeds = [seed for seed in seeds if getattr(draw(seed), _KINDS[arguments.only])]
    totals, failed, cpu = Counter(), 0, 0.0
    with Pool(arguments.jobs, initializer=_prepare_worker) as pool:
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
