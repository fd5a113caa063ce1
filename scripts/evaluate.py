"""The same command as `jaxpose evaluate`."""

import sys

from jaxpose.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
