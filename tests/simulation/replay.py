"""Runs one seed again and prints all that happened: python -m tests.simulation.replay SEED"""

import argparse
import json
import sys
from pprint import pformat

from tests.simulation.run import Run
from tests.simulation.scenario import draw


def replay(seed):
    """Returns the lines of the run's log, and the violation if there was one."""
    run = Run(draw(seed))
    world, lines_read = run.world, {}

    def log(invocation, text):
        who = f"{invocation.function} {invocation.aws_request_id[:4]}"
        run.log.append((world.clock.elapsed, f"  {who}: {text}"))

    def copy_log(invocation):
        for line in invocation.lines[lines_read.get(invocation, 0) :]:
            entry = json.loads(line)
            if "message" in entry:
                log(invocation, f"{entry['message']} {entry.get('facts', '')}")
        lines_read[invocation] = len(invocation.lines)

    def before_faults(call, send):
        copy_log(call.invocation)
        return send()

    def after_faults(call, send):
        if not call.is_read:
            log(call.invocation, f"{call.operation} {_subject(call)}")
        return send()

    world.gates[:] = [before_faults, *world.gates, after_faults]
    run.call_faults.listener = lambda call, kind: log(
        call.invocation, f"FAULT {kind}: {call.operation} {_subject(call)}"
    )
    violation = run.play()
    lines = [f"{at:8.2f} {text}" for at, text in run.log]
    return [pformat(run.scenario), *lines, str(violation or "All is well")], violation


def _subject(call):
    arguments = call.arguments
    if call.service != "dynamodb":
        return next(
            (arguments[k] for k in ("path", "ClientToken", "InstanceIds") if k in arguments), ""
        )
    rows = []
    for action in arguments.get("TransactItems", [{"": arguments}]):
        for verb, request in action.items():
            row = request.get("Item") or request.get("Key")
            if row and row["kind"]["S"] != "counter":
                shown = (row[name] for name in ("kind", "id", "state", "attempt") if name in row)
                rows.append(" ".join([verb, *(next(iter(value.values())) for value in shown)]))
    return ", ".join(rows).strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    output, violation = replay(parser.parse_args().seed)
    print("\n".join(output))
    sys.exit(1 if violation else 0)
