"""Writing results to the terminal, JSON and CSV."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from jaxpose._io.files import write_atomically
from jaxpose._io.spreadsheets import escape_formula
from jaxpose.cli.common.runtime import describe_devices
from jaxpose.cli.output import terminal
from jaxpose.cli.output.plan import STANDARD_OUTPUT


@dataclass
class ResultWriter:
    """Collects one result per input, which is printed at once and saved at the end."""

    model: str
    json_file: str | None
    csv_file: str | None = None
    csv_headings: Sequence[str] = ()
    quiet: bool = False
    results: list[dict[str, Any]] = field(default_factory=list)
    rows: list[Sequence[object]] = field(default_factory=list)

    def add(self, source: str, error: str | None = None, **fields: object) -> None:
        self.results.append({"source": source, "error": error, **fields})
        if error:
            terminal.print_error(f"{source}: {error}")

    def add_rows(self, rows: Sequence[Sequence[object]]) -> None:
        """Add CSV rows for the latest result. A result with no rows gets one blank row."""
        source, error = self.results[-1]["source"], self.results[-1]["error"]
        self.rows += [[source, *row, error] for row in rows or [[None] * len(self.csv_headings)]]

    def show(
        self, title: str, headings: Sequence[str] = (), rows: Sequence[Sequence[str]] = ()
    ) -> None:
        """Print, unless standard output carries JSON or CSV."""
        if not self.quiet and STANDARD_OUTPUT not in (self.json_file, self.csv_file):
            terminal.print_message(title)
            if rows:
                terminal.print_table(headings, rows)

    def save_files(self) -> int:
        """Save the files, and return the exit status."""
        if self.json_file:
            document = json.dumps(
                {"results": self.results, "model": self.model, "device": describe_devices()},
                indent=2,
                ensure_ascii=False,
            )
            write_text(self.json_file, document + "\n", "utf-8")
        if self.csv_file:
            save_csv(self.csv_file, [["source", *self.csv_headings, "error"], *self.rows])
        return int(any(result["error"] for result in self.results))


def save_csv(target: str, rows: Iterable[Sequence[object]]) -> None:
    sheet = io.StringIO()
    csv.writer(sheet).writerows(map(escape_formula, row) for row in rows)
    # Spreadsheets need the byte order mark to read UTF-8.
    write_text(target, sheet.getvalue(), "utf-8-sig")


def write_text(target: str, text: str, encoding: str) -> None:
    if target == STANDARD_OUTPUT:
        sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
        sys.stdout.flush()
        return
    with write_atomically(target) as temporary:
        temporary.write_bytes(text.encode(encoding, "backslashreplace"))
