"""The output of `evaluate` and `metrics`."""

from collections.abc import Sequence
from pathlib import Path

from jaxpose.cli.output import terminal
from jaxpose.cli.output.kinds import OutputKind
from jaxpose.cli.output.plan import Output, check_outputs
from jaxpose.evaluation.report import tables
from jaxpose.evaluation.report.writing import PAGE, RESULTS, list_earlier_files
from jaxpose.evaluation.results import Results


def check_report_directory(out: Path, inputs: Sequence[str | Path | None]) -> None:
    earlier = list_earlier_files(out)
    kind = OutputKind("report", earlier.__contains__)
    paths = dict.fromkeys([out / RESULTS, out / PAGE, *earlier])
    check_outputs([Output(path, kind) for path in paths], inputs)


def print_results(results: Results, out: Path | None) -> None:
    """Print the experiment's own tables if it has any, and otherwise every metric."""
    shown = list(tables.make_configured_tables(results))
    shown = shown or [*tables.make_summary_tables(results), *tables.make_comparison_tables(results)]
    shown += [table for name in results.sweeps for table in tables.make_sweep_tables(results, name)]
    terminal.print_message(results.title)
    for note in results.notes:
        terminal.print_message(f"  {note}")
    for table in (each for ours in shown for each in (ours, ours.published) if each):
        terminal.print_message()
        terminal.print_message(table.title)
        terminal.print_table(table.headings, table.rows)
        terminal.print_message(f"  {table.note}")
    if out:
        terminal.print_message()
        terminal.print_message(f"Saved {out / PAGE}")
