"""Results as figures. Draw and save them inside `matplotlib.rc_context(STYLE)`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from jaxpose.evaluation.measures.estimates import ALL, list_groups
from jaxpose.evaluation.measures.metrics import Metrics
from jaxpose.evaluation.report.tables import format_metric_title, select_groups, select_sweep_groups
from jaxpose.evaluation.results import Results

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "svg.hashsalt": "jaxpose",
    "text.parse_math": False,
}
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
"""The Okabe–Ito palette, which is safe for colour-blind readers."""
_DET_TICKS = np.array([0.1, 1, 5, 20, 50, 80])
_MAX_POINTS = 400
_MAX_BANDS = 3


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


def plot_curves(results: Results) -> Iterator[Plot]:
    """DET and CMC by pose, of all the splits' trials together."""
    first = next(iter(results.systems.values())).estimates
    shown = select_groups(first, "pose") or [ALL]
    (det, det_axes), (cmc, cmc_axes) = (_create_panels(len(shown), share=True) for _ in range(2))
    for name, system in results.systems.items():
        members = dict(list_groups(system.trials, results.report))
        for group, on_det, on_cmc in zip(shown, det_axes, cmc_axes, strict=True):
            metrics = (
                Metrics(system.trials.select_probes(members[group])) if group in members else None
            )
            style: dict[str, Any] = _choose_style(results, name) | {"marker": ""}
            if metrics and (curve := metrics.curve):
                rates = np.hstack([curve.false_accepts, curve.false_rejects])
                on_det.plot(*_subsample_curve(ndtri(rates.clip(1e-5, 1 - 1e-5))).T, **style)
            if metrics and metrics.cmc is not None:
                on_cmc.plot(np.arange(len(metrics.cmc)) + 1, 100 * metrics.cmc, **style)
    for group, on_det, on_cmc in zip(shown, det_axes, cmc_axes, strict=True):
        ticks, names = ndtri(_DET_TICKS / 100), [f"{tick:g}" for tick in _DET_TICKS]
        limits = ndtri([0.0005, 0.9])
        on_det.set(title=group.value, xlabel="False accepts %", xlim=limits, ylim=limits)
        on_det.set(xticks=ticks, yticks=ticks, xticklabels=names, yticklabels=names)
        on_cmc.set(title=group.value, xlabel="Rank")
        on_cmc.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    det_axes[0].set_ylabel("False rejects %")
    cmc_axes[0].set_ylabel("Identified %")
    together = "over all the splits' trials together"
    if any(axes.lines for axes in det_axes):
        caption = f"Detection error trade-off, {together}. A system with no errors has no curve."
        yield Plot("det", caption, _add_legend(det, results, list(results.systems)))
    if any(axes.lines for axes in cmc_axes):
        caption = f"Cumulative match characteristic, {together}."
        yield Plot("cmc", caption, _add_legend(cmc, results, list(results.systems)))


def plot_angles(results: Results) -> Iterator[Plot]:
    first = next(iter(results.systems.values())).estimates
    metrics = [metric for metric in ("rank_1", "eer") if metric in first[ALL]]
    for column in (name for name in ("yaw", "pitch") if metrics and select_groups(first, name)):
        figure, panels = _create_panels(len(metrics), share=False)
        for metric, axes in zip(metrics, panels, strict=True):
            sign, offset = (-100, 100) if metric == "rank_1" else (100, 0)
            for name, (_, estimates, _) in results.systems.items():
                shown = [g for g in select_groups(estimates, column) if metric in estimates[g]]
                angles, found = (
                    [float(g.value) for g in shown],
                    [estimates[g][metric] for g in shown],
                )
                style = _choose_style(results, name)
                axes.plot(angles, [offset + sign * each.value for each in found], **style)
                bands = [each.interval for each in found if each.interval]
                if len(results.systems) <= _MAX_BANDS and shown and len(bands) == len(shown):
                    low, high = offset + sign * np.array(bands).T
                    axes.fill_between(angles, low, high, color=style["color"], alpha=0.15, lw=0)
            title = "Rank-1 error %" if metric == "rank_1" else format_metric_title(results, metric)
            axes.set(xlabel=f"{column.capitalize()}, degrees", ylabel=title)
            axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1.5, 3, 4.5]))
            axes.set_ylim(bottom=0)
        bands_note = " Bands are the intervals." * (len(results.systems) <= _MAX_BANDS)
        figure = _add_legend(figure, results, list(results.systems))
        yield Plot(f"error-by-{column}", f"Error by the probe's {column}.{bands_note}", figure)


def plot_sweep(results: Results, name: str) -> Iterator[Plot]:
    config, systems = results.sweeps[name]
    indices = np.arange(len(config.values))
    for metric, shown in select_sweep_groups(results.sweeps[name]).items():
        figure, panels = _create_panels(len(shown), share=False)
        scale = 1 if metric == "cllr" else 100
        for group, axes in zip(shown, panels, strict=True):
            for index, (system, points) in enumerate(systems.items()):
                found = [point.get(group, {}).get(metric) for point in points]
                values = [scale * each.value if each else np.nan for each in found]
                spreads = [scale * ((each and each.deviation) or 0) for each in found]
                dodged = indices + 0.2 * (index / len(systems) - 0.5)
                axes.errorbar(
                    dodged, values, spreads, elinewidth=0.5, **_choose_style(results, system)
                )
            axes.set_xticks(indices, list(map(str, config.values)))
            axes.set(title=group.value, xlabel=config.key.rpartition(".")[2].replace("_", " "))
        panels[0].set_ylabel(format_metric_title(results, metric))
        caption = f"{config.title}. Bars are one standard deviation over the splits."
        yield Plot(f"{name}-{metric}", caption, _add_legend(figure, results, list(systems)))


def plot_bases(results: Results) -> Iterator[Plot]:
    for stream, rows in results.bases.items():
        count, height, width = max(pictures.shape for pictures in rows.values())
        size = 1.4 + 0.75 * count, 0.1 + 0.8 * len(rows) * min(height / width, 2)
        figure = Figure(size, layout="constrained")
        panels = figure.subplots(len(rows), squeeze=False)[:, 0]
        for axes, (name, pictures) in zip(panels, rows.items(), strict=True):
            low, high = (bound(pictures, axis=(1, 2), keepdims=True) for bound in (np.min, np.max))
            scaled = (pictures - low) / np.maximum(high - low, 1e-12)
            gaps = [(0, count - len(pictures)), (0, 0), (0, max(width // 16, 1))]
            strip = np.hstack(list(np.pad(scaled, gaps, constant_values=1)))
            axes.imshow(strip, cmap="gray", vmin=0, vmax=1, interpolation="none")
            axes.set_axis_off()
            axes.text(-0.01, 0.5, name, ha="right", va="center", transform=axes.transAxes)
        is_gmm = results.config["streams"][stream]["backend"] == "gmm"
        what = (
            "the texture that each of the heaviest Gaussians stands for, at each angle"
            if is_gmm
            else "the mean, then the largest directions of the basis"
        )
        yield Plot(f"bases-{stream}", f"What {stream} learned in the first split: {what}.", figure)


def _create_panels(count: int, share: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure((2.4 * count + 3, 4.0), layout="constrained")
    return figure, list(figure.subplots(1, count, sharey=share, squeeze=False)[0])


def _choose_style(results: Results, system: str) -> dict[str, Any]:
    """The same for a system in every plot, and distinct without colour too."""
    index = list(results.systems).index(system)
    dashes, marker = ("-", "--", "-.")[index % 3], "osD^v"[index % 5]
    return {"color": _COLOURS[index % 8], "linestyle": dashes, "marker": marker, "linewidth": 1.3}


def _add_legend(figure: Figure, results: Results, systems: Sequence[str]) -> Figure:
    handles = [Line2D([], [], **_choose_style(results, system)) for system in systems]
    columns = max(int(figure.get_figwidth() * 12 // (max(map(len, systems)) + 8)), 1)
    figure.legend(handles, systems, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _subsample_curve(points: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "fewer 2"]:
    """At most `_MAX_POINTS` points, evenly spaced along the curve."""
    length = np.r_[0, np.abs(np.diff(points, axis=0)).sum(1).cumsum()]
    return points[np.unique(np.searchsorted(length, np.linspace(0, length[-1], _MAX_POINTS)))]
