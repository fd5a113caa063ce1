"""The shipped models on everyday photos and footage, for docs/results.md: `make accuracy`."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib import rc_context
from matplotlib.figure import Figure

from jaxpose.evaluation.report.plots import STYLE
from jaxpose.recognition import load_model
from measurements.everyday import protocols
from measurements.everyday.metrics import Search, make_threshold_rule
from measurements.everyday.systems import FaceRecognition, Jaxpose, System

_RATES = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1])
_GALLERY_COUNTS = {1: 2000, 10: 200, 300: 20}


def describe_search(system: System, searches: list[Search]) -> str:
    """The means over those searches, in percent."""
    rows = []
    for search in searches:
        open_set = search.add_strangers() if search.genuine.any(1).all() else search
        hindsight = make_threshold_rule(open_set.find_threshold(0.01))
        missed = np.isinf(search.scores).all(1).mean()
        named = *open_set.measure_naming(system.make_rule()), open_set.measure_naming(hindsight)[0]
        rows.append([search.rank_1, search.eer, *named, missed])
    line = "rank-1 {:.1f}, EER {:.1f}, named {:.1f}, strangers named {:.1f}, "
    line += "named at 1% with hindsight {:.1f}, no face {:.1f}"
    return line.format(*100 * np.mean(rows, 0))


def report_photos(system: System, data: Path) -> Search:
    lfw, cfp = protocols.search_lfw(system, data), defaultdict(list)
    print("  LFW:", describe_search(system, [lfw]))
    for pose, search in protocols.search_cfp(system, data):
        cfp[pose].append(search)
    for pose, searches in cfp.items():
        print(f"  CFP {pose}:", describe_search(system, searches))
    for covering in protocols.COVERINGS:
        searches = list(protocols.search_covered(system, data, covering))
        named, strangers = 100 * np.mean(
            [s.measure_naming(system.make_rule()) for s in searches], 0
        )
        print(f"  {covering}: named {named:.0f}, strangers named {strangers:.1f}")
    for size, (count, total) in protocols.count_same_camera_names(system, data).items():
        print(f"  one camera, gallery of {size}: strangers named {100 * count / total:.2f}")
    return lfw


def report_television(system: Jaxpose, data: Path) -> None:
    for result in protocols.search_television(system.recognizer, data):
        seen = [person.identity for person in result.people if person.seen]
        best = max((group.candidates[0] for group in result.groups), key=lambda c: c.score)
        print(f"  {Path(result.source).stem}: seen {seen}; best {best.identity}, {best.score:.1f}")


def plot_stranger_rates(searches: dict[str, tuple[Jaxpose, Search]], out: Path) -> None:
    figure, random = Figure((7.5, 3.6), layout="constrained"), np.random.default_rng(0)
    panels = figure.subplots(1, len(searches), sharey=True)
    for axes, (name, (system, search)) in zip(panels, searches.items(), strict=True):
        axes.loglog([0.1, 10], [0.1, 10], color="0.6", linestyle=":", label="As requested")
        for size, count in _GALLERY_COUNTS.items():
            people = search.scores.shape[1]
            galleries = [random.permutation(people)[:size] for _ in range(count)]
            counts = (search.count_strangers_named(system.make_rule(r), galleries) for r in _RATES)
            measured = np.array([100 * named / total for named, total in counts])
            print(f"{name}, gallery of {size}, at {100 * _RATES}: {measured.round(3)}")
            shown = np.where(measured > 0, measured, np.nan)
            axes.loglog(100 * _RATES, shown, marker="o", label=f"Gallery of {size}")
        axes.set(title=name, xlabel="Requested false name rate (%)")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    panels[0].set_ylabel("LFW strangers named (%)")
    panels[0].legend()
    figure.savefig(out, dpi=110)


def measure_everyday(
    data: Annotated[Path, typer.Argument(envvar="JAXPOSE_DATA")],
    peer: Annotated[Path | None, typer.Option(help="A Python that has face_recognition.")] = None,
    plot: Path = Path("docs/stranger-rates.png"),
) -> None:
    """DATA holds LFW, CFP, Pointing'04, its covered portraits and the television clips."""
    searches = {}
    for name in ("default", "lite"):
        print(name)
        system = Jaxpose(load_model(name))
        searches[name] = system, report_photos(system, data)
        print("  LFW: Cllr {:.3f}, minimum {:.3f}".format(*searches[name][1].compute_cllr()))
        report_television(system, data)
    with rc_context(STYLE):
        plot_stranger_rates(searches, plot)
    if peer:
        print("face_recognition")
        report_photos(FaceRecognition(peer), data)
