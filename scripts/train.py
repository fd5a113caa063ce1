"""The same command as `jaxpose train`."""

import sys

from jaxpose.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
