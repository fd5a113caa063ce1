"""`jaxpose train`"""

import hashlib
import re
import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from jaxpose._io.formatting import format_count
from jaxpose.cli.common.options import PEOPLE, Config, Device, Frontend, Seed
from jaxpose.cli.common.runtime import Cluster, configure_runtime, describe_devices
from jaxpose.cli.output import kinds
from jaxpose.cli.output.plan import Output, check_outputs
from jaxpose.cli.output.terminal import print_error, print_message, show_progress
from jaxpose.errors import StorageError
from jaxpose.poses import FRONTAL, POSES


def run_train(
    data: Annotated[Path, Argument(metavar="DATA", help=PEOPLE)],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    config: Config = None,
    frontend: Frontend = None,
    seed: Seed = 0,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep progress there; the same command then resumes from it."),
    ] = None,
    device: Device = None,
    coordinator: Annotated[
        str | None, Option(metavar="ADDRESS:PORT", help="Of host 0, to train on several hosts.")
    ] = None,
    hosts: Annotated[int, Option(min=1, metavar="N", help="How many hosts take part.")] = 1,
    host: Annotated[int, Option(min=0, metavar="I", help="Which of them this is, from 0.")] = 0,
) -> int:
    """Train a model on photos of people in several poses."""
    if (hosts > 1) != bool(coordinator) or host >= hosts:
        raise BadParameter("--coordinator goes with --hosts above 1, and --host below that")
    if coordinator and not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise BadParameter(f"--coordinator takes ADDRESS:PORT; got {coordinator!r}")
    with configure_runtime(device, Cluster(coordinator, hosts, host) if coordinator else None):
        import jax

        from jaxpose._numerics.sharding import check_hosts_agree
        from jaxpose.evaluation.data.layouts import read_photos
        from jaxpose.recognition import find_subjects, load_config, save_model, train
        from jaxpose.recognition.data.datasets import unify_names
        from jaxpose.recognition.storage.model_file import choose_default_model

    samples = unify_names(read_photos(data))
    settings = load_config(config or choose_default_model()).with_front_end(frontend)
    is_leader, devices = jax.process_index() == 0, jax.devices() if jax.device_count() > 1 else None
    check_outputs(
        [Output(out, kinds.MODEL)] * is_leader, [data, config, *(sample.path for sample in samples)]
    )
    state_directory = _make_checkpoint_directory(checkpoint, out, host) if checkpoint else None
    settings.load_networks()
    with show_progress() as progress:
        subjects = find_subjects(samples, progress, state_directory, settings.front_end)
    for sample, cause, _ in subjects.rejected:
        print_error(f"{sample.path}: left out: {cause}")
    labels = [(s.digest, s.sample.identity, s.sample.pose, s.sample.yaw) for s in subjects.found]
    inputs = labels, settings.model_dump_json(), seed, state_directory is None
    check_hosts_agree(inputs, "photos, labels, config, seed or --checkpoint")
    with show_progress() as progress:
        recognizer = train(
            subjects, settings, seed, progress, devices=devices, checkpoints=state_directory
        )
    if is_leader:
        save_model(recognizer, out)
    if state_directory:
        shutil.rmtree(state_directory, ignore_errors=True)
    people = len({subject.sample.identity for subject in subjects.found})
    print_message(
        f"Trained on {format_count(len(subjects.found), 'photo')} of {people} people, "
        f"on {describe_devices(devices)}; {'saved' if is_leader else 'host 0 saves'} {out}"
    )
    calibrated = recognizer.decision.is_calibrated[:, FRONTAL]
    if poses := [pose for pose, known in zip(POSES, calibrated, strict=True) if not known]:
        print_message(
            f"This model ranks {' and '.join(poses)} faces but cannot name them: that takes people "
            "with such a photo besides their first frontal one. Add some, or use --closed-set."
        )
    # A photo with no face is expected in a large set, whereas an unreadable file is an error.
    return int(any(rejection.unreadable for rejection in subjects.rejected))


def _make_checkpoint_directory(checkpoint: Path, out: Path, host: int) -> Path:
    """A subdirectory of `checkpoint`, which can be deleted when the model is saved."""
    name = hashlib.sha256(bytes(out.resolve())).hexdigest()[:16]
    directory = checkpoint / f"jaxpose-{name}-{host}"
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise StorageError(f"--checkpoint {checkpoint}: not a directory") from error
    return directory
