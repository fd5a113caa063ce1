"""The list of commands. Each imports the library when it runs, so that `--help` is fast."""

from importlib import import_module
from typing import Annotated

import typer

from jaxpose.cli import gallery
from jaxpose.cli.common.options import StrictCommand

app = typer.Typer(
    help="Recognise a face at any yaw, in photos and video, from one frontal photo.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in (
    *("demo", "recognize", "identify", "verify", "inspect", "enroll"),
    *("train", "extract", "evaluate", "metrics", "download", "clear_cache"),
):
    command = getattr(import_module(f"jaxpose.cli.{name}"), f"run_{name}")
    app.command(name.replace("_", "-"), cls=StrictCommand)(command)
app.add_typer(gallery.app, name="gallery")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"jaxpose {version('jaxpose')}")
        raise typer.Exit


@app.callback()
def _accept_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
