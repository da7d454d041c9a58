"""What `llmguard judge test` and `llmguard judge backfill` print."""

from llmguard import display
from llmguard.calibration import printing
from llmguard.scoring.backfill import Backfilled
from llmguard.scoring.self_test import TestReport
from llmguard.text import printable


def of_test(report: TestReport) -> str:
    parts = [f"Tested {report.judge} with {display.count(report.calls, 'call')}, which enter no average."]
    parts += printing.of_planted_faults(report.criteria)
    if report.untested:
        parts.append(
            "Not tested, since the judge passed no stored answer that suits the fault: "
            f"{', '.join(report.untested)}."
        )
    if report.bad_replies:
        parts.append(f"{report.bad_replies:,} of the judge's replies held no verdict, and were left out.")
    return printable("\n\n".join(parts))


def of_backfill(result: Backfilled) -> str:
    lines = [
        f"Scored {display.count(result.scored, 'exchange')} {printing.spend(result.calls, result.cost)}."
    ]
    if result.up_to_date:
        lines.append(f"{result.up_to_date:,} had their scores already.")
    if result.unusable:
        lines.append(f"For {result.unusable:,}, the judge's reply held no verdict. A second run asks again.")
    if result.stopped:
        lines.append(f"Stopped with {result.left:,} to go: {result.stopped}. Run it again to go on.")
    return printable("\n".join(lines))
