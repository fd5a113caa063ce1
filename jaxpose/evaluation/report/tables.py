"""Results as tables of text, for the terminal, LaTeX and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from jaxpose.evaluation.measures.estimates import ALL, CONFIDENCE, Estimate, Estimates, Group
from jaxpose.evaluation.measures.trials import normalise_label
from jaxpose.evaluation.report.settings import Published, TableConfig
from jaxpose.evaluation.results import Results, Sweep

_TITLES = {
    "rank_1": "Rank-1 %",
    "eer": "EER %",
    "frr": "False rejects % at {rate} false accepts",
    "hter": "HTER %",
    "cllr": "Cllr",
    "open_set": "Open-set identification % at {rate} false alarms",
    "failure_to_acquire": "Failure to acquire %",
    "named_rightly": "Named rightly %",
    "strangers_named": "Strangers named %",
    "strangers_named_of_30": "Strangers named %, gallery of 30",
    "strangers_named_of_5": "Strangers named %, gallery of 5",
    "strangers_named_of_3": "Strangers named %, gallery of 3",
    "strangers_named_of_1": "Strangers named %, gallery of 1",
}
_INTERVALS = f"In brackets: the {CONFIDENCE:.0%} interval, by bootstrap over people."
_SPREADS = {"interval": _INTERVALS, "deviation": "Mean ± standard deviation over the splits."}
_ESSENTIAL = ("rank_1", "eer")


class Table(NamedTuple):
    name: str
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str
    published: Table | None = None


def format_metric_title(results: Results, metric: str) -> str:
    return _TITLES[metric].format(rate=f"{100 * results.report.false_accept_rate:g}%")


def format_group_title(group: Group) -> str:
    if group.column in ("all", "pose"):
        return group.value
    angle = group.column in ("yaw", "pitch")
    return f"{group.value.replace('-', '−')}°" if angle else f"{group.column} {group.value}"


def select_groups(estimates: Estimates, column: str, only: Sequence[str] = ()) -> list[Group]:
    expected = {normalise_label(value) for value in only}
    return [
        g
        for g in estimates
        if g.column == column and (not only or normalise_label(g.value) in expected)
    ]


def select_main_groups(estimates: Estimates, only: Sequence[str] = ()) -> list[Group]:
    return select_groups(estimates, "all", only) + select_groups(estimates, "pose", only)


def make_configured_tables(results: Results) -> Iterator[Table]:
    """The tables that the experiment's config defines."""
    for name, config in results.tables.items():
        if (table := _make_configured_table(results, name, config)).headings[1:]:
            yield table


def make_summary_tables(results: Results) -> Iterator[Table]:
    """Every metric by pose; then rank-1 and EER by each other column."""
    systems = {name: system.estimates for name, system in results.systems.items()}
    first = next(iter(systems.values()))
    found = {metric for each in systems.values() for group in each.values() for metric in group}
    metrics = [metric for metric in _TITLES if metric in found]
    groups = select_main_groups(first)
    headings = [format_group_title(group) for group in groups]
    if len(systems) == 1:
        rows = [
            [format_metric_title(results, m), *_format_cells(first, groups, m)] for m in metrics
        ]
        yield Table("metrics", next(iter(systems)), ["", *headings], rows, _INTERVALS)
    else:
        for metric in metrics:
            rows = [[name, *_format_cells(each, groups, metric)] for name, each in systems.items()]
            title = format_metric_title(results, metric)
            yield Table(metric, title, ["System", *headings], rows, _INTERVALS)
    for column in (name for name in results.report.by if name != "pose"):
        groups = select_groups(first, column)
        for metric in (metric for metric in _ESSENTIAL if groups and metric in found):
            grid = [["", *map(format_group_title, groups)]]
            grid += [[name, *_format_cells(each, groups, metric)] for name, each in systems.items()]
            # Transpose the table if it has more groups than systems.
            turned = len(groups) > len(systems)
            headings, *rows = map(list, zip(*grid, strict=True)) if turned else grid
            title = f"{format_metric_title(results, metric)} by {column}"
            yield Table(f"{metric}-by-{column}", title, headings, rows, _INTERVALS)


def make_sweep_tables(results: Results, name: str) -> Iterator[Table]:
    config, systems = results.sweeps[name]
    for metric, groups in select_sweep_groups(results.sweeps[name]).items():
        for group in groups:
            rows = [
                [
                    system,
                    *(_format_cells(point, [group], metric, "deviation")[0] for point in points),
                ]
                for system, points in systems.items()
            ]
            yield Table(
                f"{name}-{metric}-{group.value}",
                f"{config.title}: {format_metric_title(results, metric)}, {group.value}",
                ["System", *map(str, config.values)],
                rows,
                f"Columns are values of {config.key}. {_SPREADS['deviation']}",
            )
    if config.published:
        yield _make_peak_table(results, name)._replace(
            published=_make_published_table(name, config.published)
        )


def select_sweep_groups(sweep: Sweep) -> dict[str, list[Group]]:
    """The groups that a sweep is shown for, by each of its metrics that has any."""
    first = next(iter(sweep.systems.values()))[0]
    groups = select_main_groups(first, sweep.config.groups) or [ALL]
    shown = {metric: [g for g in groups if metric in first[g]] for metric in sweep.config.metrics}
    return {metric: groups for metric, groups in shown.items() if groups}


def make_comparison_tables(results: Results) -> Iterator[Table]:
    comparisons = results.compare_systems()
    note = f"The first system less the second. {_INTERVALS} Both meet the same resamples."
    groups = select_main_groups(next(iter(results.systems.values())).estimates)
    for metric in _ESSENTIAL:
        rows = [
            [f"{first} against {second}", *_format_cells(estimates, groups, metric)]
            for (first, second), estimates in comparisons.items()
            if metric in estimates[ALL]
        ]
        title = f"Paired differences in {format_metric_title(results, metric)}"
        if rows:
            yield Table(
                f"differences-{metric}",
                title,
                ["Systems", *map(format_group_title, groups)],
                rows,
                note,
            )


def _make_configured_table(results: Results, name: str, config: TableConfig) -> Table:
    rows, headings = [], list[str]()
    for system in config.systems or results.systems:
        found = results.systems[system]
        variants: Mapping[str, Estimates] = found.frames if config.frames else {"": found.estimates}
        row, headings = [system], []
        for rule, estimates in variants.items():
            groups = select_groups(estimates, config.by, config.groups)
            row += _format_cells(estimates, groups, config.metric, config.spread)
            headings += [f"{format_group_title(g)} {rule}".strip() for g in groups]
        rows.append(row)
    title = f"{config.title}: {format_metric_title(results, config.metric)}"
    published = _make_published_table(name, config.published) if config.published else None
    return Table(name, title, ["System", *headings], rows, _SPREADS[config.spread], published)


def _make_peak_table(results: Results, name: str) -> Table:
    config, systems = results.sweeps[name]
    metric, groups = next(
        iter(select_sweep_groups(results.sweeps[name]).items()), (config.metrics[0], [])
    )
    best = max if metric in ("rank_1", "open_set", "named_rightly") else min

    def format_peak(points: Sequence[Estimates], group: Group) -> str:
        reached = [index for index, point in enumerate(points) if metric in point.get(group, {})]
        index = best(reached, key=lambda index: points[index][group][metric].value)
        cell = _format_cell(points[index][group][metric], metric, "deviation")
        return f"{cell} at {config.values[index]}"

    return Table(
        f"{name}-peaks",
        f"{config.title}: the best {format_metric_title(results, metric)}",
        ["System", *map(format_group_title, groups)],
        [[system, *(format_peak(points, g) for g in groups)] for system, points in systems.items()],
        "Each peak is chosen on the test data, as in the paper, and so is optimistic.",
    )


def _make_published_table(name: str, figures: Published) -> Table:
    rows = [[system, *cells] for system, cells in figures.rows.items()]
    title = f"Published, from other data: {figures.source}"
    return Table(
        f"{name}-published", title, ["System", *figures.columns], rows, "Not measured here."
    )


def _format_cells(
    estimates: Estimates, groups: Sequence[Group], metric: str, spread: str = "interval"
) -> list[str]:
    return [_format_cell(estimates.get(group, {}).get(metric), metric, spread) for group in groups]


def _format_cell(estimate: Estimate | None, metric: str, spread: str) -> str:
    def format_value(value: float) -> str:
        return (f"{value:z.3f}" if metric == "cllr" else f"{100 * value:z.1f}").replace("-", "−")

    if estimate is None:
        return "–"
    if spread == "interval" and (interval := estimate.interval):
        return "{} [{}, {}]".format(*map(format_value, (estimate.value, *interval)))
    if spread == "deviation" and estimate.deviation is not None:
        return f"{format_value(estimate.value)} ± {format_value(estimate.deviation)}"
    return format_value(estimate.value)
