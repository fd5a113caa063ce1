"""The options that several commands share."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand, TyperOption

from jaxpose.frontend import FrontEndName

PEOPLE = "A directory with a subdirectory or a photo for each person, or a CSV manifest."

Images = Annotated[list[str], Argument(metavar="IMAGE...", help="Photos, or directories of them.")]
Gallery = Annotated[
    Path, Option(help=f"The people to search for. {PEOPLE} Or a file from 'jaxpose enroll'.")
]
Model = Annotated[
    str | None,
    Option(
        metavar="default|lite|FILE",
        help="A shipped model, or a file from 'jaxpose train'. "
        "Without it: default, or lite if the face network is unavailable.",
    ),
]
ModelConfig = Annotated[
    str | None,
    Option(metavar="FILE", help="The model's config, if it names code from outside jaxpose."),
]
Frontend = Annotated[
    FrontEndName | None,
    Option(help="What finds the faces. Default: the one that the model or config names."),
]
ClosedSet = Annotated[
    bool, Option("--closed-set", help="Always name the best candidate, never 'unknown'.")
]
Top = Annotated[int, Option(min=1, metavar="N", help="How many candidates to report.")]
MinFace = Annotated[
    int | None,
    Option(
        min=12, metavar="PX", help="The smallest face to find. Default: 20 to 64, by image size."
    ),
]
FalseNameRate = Annotated[
    float | None,
    Option(
        min=1e-9,
        max=0.5,
        metavar="RATE",
        help="The fraction of strangers that may get a name. Default: 0.01.",
    ),
]
Json = Annotated[str | None, Option(metavar="FILE", help="Write JSON; - is standard output.")]
Csv = Annotated[str | None, Option(metavar="FILE", help="Write CSV; - is standard output.")]
SEED = Option(min=0, max=2**31 - 1, metavar="N", help="The random seed.")
Seed = Annotated[int, SEED]
Config = Annotated[
    str | None,
    Option(
        metavar="NAME_OR_FILE",
        help="default, lite, deep, latent-fusion, gmm-synthesis, gmm-mesh, or a TOML file.",
    ),
]
Cache = Annotated[bool, Option(help="Keep each photo's landmarks for the next run.")]
Device = Annotated[
    Literal["cpu", "gpu", "tpu"] | None,
    Option(help="Where JAX must run. Default: an accelerator, if it finds one."),
]


class StrictCommand(TyperCommand):
    """Rejects an option that is given twice, where Typer would keep the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and times > 1:
                raise BadParameter(
                    f"it is given {times} times; give it once", param_hint=option.opts
                )
        return super().parse_args(ctx, args)
