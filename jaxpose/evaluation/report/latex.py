"""A table as LaTeX, for a document that loads `booktabs` and `graphicx`."""

from collections.abc import Sequence

from jaxpose.evaluation.report.tables import Table

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "−": "$-$", "°": r"$^\circ$", "–": "--", "\n": " ", "\r": " "}
)


def format_latex(table: Table) -> str:
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{f'{table.title}. {table.note}'.translate(_ESCAPES)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
        r"\toprule",
        _format_row(table.headings),
        r"\midrule",
        *map(_format_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n" + (format_latex(table.published) if table.published else "")


def _format_row(cells: Sequence[str]) -> str:
    return " & ".join(cell.translate(_ESCAPES) for cell in cells) + r" \\"
