"""Writing an evaluation's report directory."""

import base64
import io
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib as mpl

from jaxpose._io.files import make_safe_stem, write_atomically
from jaxpose.errors import StorageError
from jaxpose.evaluation.measures.score_files import write_scores
from jaxpose.evaluation.report import plots, tables
from jaxpose.evaluation.report.document import build_document, list_versions
from jaxpose.evaluation.report.latex import format_latex
from jaxpose.evaluation.report.plots import Plot
from jaxpose.evaluation.report.tables import Table
from jaxpose.evaluation.results import Results

RESULTS, PAGE = "results.json", "report.html"
_SUBDIRECTORIES = ("scores", "tables", "plots")


class _Section(NamedTuple):
    title: str
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()


def list_earlier_files(out: Path) -> list[Path]:
    """The files of an earlier report in `out`. Raises if other files would be overwritten."""
    try:
        document = json.loads((out / RESULTS).read_text("utf-8"))
        listed = {out / name for name in document["files"]} | {out / RESULTS}
    except OSError, ValueError, KeyError, TypeError:
        listed = set()
    present = [
        out / RESULTS,
        out / PAGE,
        *(f for name in _SUBDIRECTORIES for f in (out / name).glob("[!.]*")),
    ]
    if foreign := [file for file in present if file.exists() and file not in listed]:
        raise StorageError(f"{foreign[0]} is not from an earlier report; choose another directory")
    return [file for file in present if file in listed]


def write_results(results: Results, out: Path, scores: bool = True) -> None:
    """An earlier report in the directory is replaced, once every new file is written."""
    earlier = list_earlier_files(out)
    contents: dict[str, bytes] = {}
    with mpl.rc_context(plots.STYLE), warnings.catch_warnings():
        # A name in a script that the font lacks is still right in every table.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sections = [
            section for section in _build_sections(results) if section.tables or section.plots
        ]
        for section in sections:
            for table in section.tables:
                contents[_choose_file_name("tables", table.name, "tex", contents)] = format_latex(
                    table
                ).encode()
            for plot in section.plots:
                contents[_choose_file_name("plots", plot.name, "pdf", contents)] = _encode_plot(
                    plot, "pdf"
                )
        contents[PAGE] = _render_page(results, sections).encode(errors="backslashreplace")
    score_files: dict[str, str] = {}
    for name in results.systems if scores else ():
        score_files[name] = _choose_file_name("scores", name, "csv", score_files.values())
    document = build_document(results, score_files) | {"files": [*contents, *score_files.values()]}
    text = json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False, default=str)
    with ExitStack() as temporaries:
        for name, file_name in score_files.items():
            write_scores(
                results.systems[name].trials,
                temporaries.enter_context(write_atomically(out / file_name)),
            )
        # The file list is renamed first, so that a kill leaves no unlisted file.
        for name, content in (contents | {RESULTS: text.encode(errors="backslashreplace")}).items():
            temporaries.enter_context(write_atomically(out / name)).write_bytes(content)
        for file in earlier:
            if file != out / RESULTS:
                file.unlink(missing_ok=True)


def _build_sections(results: Results) -> Iterator[_Section]:
    yield _Section("Results", list(tables.make_configured_tables(results)))
    for name, sweep in results.sweeps.items():
        swept = list(tables.make_sweep_tables(results, name)), list(plots.plot_sweep(results, name))
        yield _Section(sweep.config.title, *swept)
    yield _Section("Curves", plots=[*plots.plot_curves(results), *plots.plot_angles(results)])
    yield _Section("Metrics", list(tables.make_summary_tables(results)))
    yield _Section("Comparisons", list(tables.make_comparison_tables(results)))
    yield _Section("Learned bases", plots=list(plots.plot_bases(results)))


def _render_page(results: Results, sections: Sequence[_Section]) -> str:
    source = files(__package__).joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(
        results=results,
        sections=sections,
        versions=list_versions(),
        config=json.dumps(results.config, indent=1, ensure_ascii=False),
        svg=lambda plot: base64.b64encode(_encode_plot(plot, "svg")).decode(),
    )


def _encode_plot(plot: Plot, kind: str) -> bytes:
    content = io.BytesIO()
    plot.figure.savefig(
        content, format=kind, metadata={"CreationDate" if kind == "pdf" else "Date": None}
    )
    return content.getvalue()


def _choose_file_name(directory: str, name: str, ending: str, taken: Iterable[str]) -> str:
    stem, used = make_safe_stem(name), set(taken)
    names = (f"{directory}/{stem}{f'-{n}' * (n > 1)}.{ending}" for n in count(1))
    return next(name for name in names if name not in used)
