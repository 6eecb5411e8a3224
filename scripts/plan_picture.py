"""Draws docs/plan.svg from a real run of `dunnage plan`."""

import io
import re
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console

from dunnage.planning.planner import plan
from dunnage_cli.inputs.validation import load
from dunnage_cli.offline import offline_situation
from dunnage_cli.plan_table import plan_lines
from dunnage_cli.terminal import line, plain

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "plan.svg"
EXAMPLE = "examples/basic"


def picture() -> str:
    inputs = load([str(ROOT / EXAMPLE)])
    now = datetime(2026, 8, 3, tzinfo=UTC)
    situation = offline_situation(inputs.config, inputs.cluster, inputs.catalog, now)
    lines = [plain(f"$ dunnage plan -f {EXAMPLE}", "bold")]
    lines += map(line, plan_lines(plan(situation), situation))
    console = Console(record=True, file=io.StringIO(), width=max(map(len, lines)) + 1)
    for each in lines:
        console.print(each)
    drawn = console.export_svg(title="", unique_id="plan")
    # Rich links to web fonts, which a picture in a README may not load.
    return re.sub(r"\s*@font-face \{.*?\}", "", drawn, flags=re.DOTALL)


if __name__ == "__main__":
    PICTURE.write_text(picture(), encoding="utf-8")
