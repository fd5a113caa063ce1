"""`jaxpose extract`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from jaxpose._io.files import get_cache_directory
from jaxpose._io.formatting import format_count
from jaxpose.cli.common.options import PEOPLE, Cache, Config, Frontend, Model
from jaxpose.cli.common.runtime import configure_runtime
from jaxpose.cli.output import kinds
from jaxpose.cli.output.plan import Output, check_outputs
from jaxpose.cli.output.terminal import print_error, print_message, show_progress


def run_extract(
    data: Annotated[Path, Argument(metavar="DATA", help=PEOPLE)],
    out: Annotated[Path, Option(metavar="FEATURES.npz", help="The file to write.")],
    config: Config = None,
    model: Model = None,
    frontend: Frontend = None,
    cache: Cache = True,
) -> int:
    """Write the landmarks, warps and features of labelled photos."""
    if out.suffix.lower() != ".npz":
        raise BadParameter("--out takes a name that ends in .npz")
    with configure_runtime():
        from jaxpose.evaluation.data.extraction import extract_arrays, save_arrays
        from jaxpose.evaluation.data.layouts import read_photos
        from jaxpose.recognition import find_subjects, load_config, load_model
        from jaxpose.recognition.storage.model_file import choose_default_model

    settings = load_config(config or choose_default_model())
    # Only its aligner is used, which the shipped models share.
    recognizer, samples = load_model(model or "lite", settings), read_photos(data)
    named_by = settings if "name" in settings.frontend.model_fields_set else recognizer.config
    settings = settings.with_front_end(frontend or named_by.frontend.name)
    check_outputs([Output(out, kinds.FEATURES)], [data, config, model, *(s.path for s in samples)])
    settings.load_networks()
    cache_directory = get_cache_directory() if cache else None
    with show_progress() as progress:
        subjects = find_subjects(samples, progress, cache_directory, settings.front_end)
    for sample, cause, _ in subjects.rejected:
        print_error(f"{sample.path}: left out: {cause}")
    save_arrays(extract_arrays(subjects, settings, recognizer), out)
    print_message(f"Extracted {format_count(len(subjects.found), 'face')}; saved {out}")
    return int(any(rejection.unreadable for rejection in subjects.rejected))
