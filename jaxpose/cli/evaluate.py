"""`jaxpose evaluate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from jaxpose._io.files import get_cache_directory
from jaxpose.cli.common.models import ModelChoice
from jaxpose.cli.common.options import SEED, Cache, Device, Frontend
from jaxpose.cli.common.runtime import configure_runtime, describe_devices
from jaxpose.cli.output.terminal import print_error, print_message, show_progress
from jaxpose.errors import ConfigError


def run_evaluate(
    experiment: Annotated[
        str,
        Argument(
            metavar="EXPERIMENT",
            help="london, london-latent, london-gmm, transfer, embeddings, "
            "feret-latent, feret-gmm, vidtimit-umist, "
            "a recogniser config such as default, or a TOML file.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The directory to write the report to.")],
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="A data set, a directory of people, a manifest or an .npz."),
    ] = None,
    enroll: Annotated[
        Path | None,
        Option(
            "--enroll", "--enrol", metavar="LIST", help="What to enrol; --data then only trains."
        ),
    ] = None,
    probe: Annotated[Path | None, Option(metavar="LIST", help="What to probe that with.")] = None,
    pairs: Annotated[
        Path | None,
        Option(metavar="LIST", help="Pairs of photos to test; --data then only trains."),
    ] = None,
    config: Annotated[
        str | None,
        Option(metavar="NAME_OR_FILE", help="A recogniser, in place of the experiment's systems."),
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="default|lite|FILE", help="Test a trained model, with no training."),
    ] = None,
    frontend: Frontend = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a setting, as streams.*.ridge=2."),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        Option("--sweep", metavar="KEY=A,B,...", help="Measure at each value of a setting."),
    ] = None,
    seed: Annotated[int | None, SEED] = None,
    cache: Cache = True,
    device: Device = None,
) -> int:
    """Run an experiment, and write its tables, plots and scores."""
    changes = _parse_assignments("--set", settings) | ({} if seed is None else {"seed": str(seed)})
    swept = _parse_assignments("--sweep", sweeps)
    with configure_runtime(device):
        from jaxpose.cli.output import evaluation
        from jaxpose.evaluation.data.source import Source
        from jaxpose.evaluation.evaluate import evaluate
        from jaxpose.evaluation.loading import load_experiment, parse_value, parse_values
        from jaxpose.evaluation.report.writing import write_results
        from jaxpose.recognition import load_config

    source, trained, system = Source(data, enroll, probe, pairs), None, None
    if model:
        trained = ModelChoice(None if model == "shipped" else model, config, frontend).load()
        system = Path(model).stem, trained.config
    elif config:
        system = Path(config).stem, load_config(config)
    if frontend and source.is_vectors:
        raise ConfigError("a file of vectors has no faces to find; give --frontend to extract")
    overrides = {key: parse_value(text) for key, text in changes.items()}
    overrides |= {"frontend.name": frontend} if frontend else {}
    sweep_values = {key: parse_values(text) for key, text in swept.items()}
    loaded = load_experiment(experiment, overrides, sweep_values, system)
    evaluation.check_report_directory(out, [experiment, config, model, *vars(source).values()])
    with show_progress() as progress:
        results = evaluate(
            loaded, source, trained, get_cache_directory() if cache else None, progress
        )
    for photo, cause in results.failures.items():
        print_error(f"{photo}: {cause}")
    write_results(results, out)
    evaluation.print_results(results, out)
    print_message(f"Ran on {describe_devices()}")
    return int(results.unreadable > 0)


def _parse_assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    parts = [text.partition("=") for text in texts or ()]
    if wrong := [key + sign + value for key, sign, value in parts if not (key and value)]:
        raise BadParameter(f"{option} takes KEY=VALUE; got {wrong[0]!r}")
    keys = [key for key, _, _ in parts]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise BadParameter(f"{option} sets {repeated[0]} twice; give it once")
    return {key: value for key, _, value in parts}
