"""Measure the accuracy and robustness figures in the docs. `make accuracy` runs most of them."""

import typer
from measurements.cascade import measure_cascade
from measurements.everyday.report import measure_everyday
from measurements.front_end import measure_front_end
from measurements.interpolation import measure_interpolation
from measurements.kills import measure_kills
from measurements.long_video import measure_long_video

app = typer.Typer(help=__doc__, add_completion=False)
app.command("everyday")(measure_everyday)
app.command("long-video")(measure_long_video)
app.command("front-end")(measure_front_end)
app.command("cascade")(measure_cascade)
app.command("interpolation")(measure_interpolation)
app.command("kills")(measure_kills)

if __name__ == "__main__":
    app()
