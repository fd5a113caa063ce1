"""`jaxpose metrics`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jaxpose.cli.common.options import Seed


def run_metrics(
    scores: Annotated[
        list[Path],
        Argument(metavar="SCORES...", help="Bob's or Kaldi's score files, one per system."),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="Write a report there too.")] = None,
    development: Annotated[
        list[Path] | None,
        Option(metavar="CSV", help="Other people's scores, for HTER's threshold; one per system."),
    ] = None,
    trials: Annotated[
        Path | None, Option(metavar="FILE", help="Kaldi's trials, if the scores are Kaldi's.")
    ] = None,
    false_accept_rate: Annotated[
        float,
        Option(
            min=1e-9,
            max=0.999,
            metavar="RATE",
            help="The rate at which false rejects are reported.",
        ),
    ] = 0.01,
    seed: Seed = 0,
) -> int:
    """Measure and compare score files from anywhere."""
    from jaxpose.cli.output import evaluation
    from jaxpose.evaluation.report.settings import ReportConfig
    from jaxpose.evaluation.report.writing import write_results
    from jaxpose.evaluation.results import measure_score_files

    if out:
        evaluation.check_report_directory(out, [*scores, *(development or ()), trials])
    report = ReportConfig(by=("pose", "yaw", "pitch"), false_accept_rate=false_accept_rate)
    results = measure_score_files(scores, development or (), report, seed, trials)
    if out:
        write_results(results, out, scores=False)
    evaluation.print_results(results, out)
    return 0
