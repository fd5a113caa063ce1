"""The same command as `jaxpose recognize`."""

import sys

from jaxpose.cli import main

if __name__ == "__main__":
    sys.exit(main(["recognize", *sys.argv[1:]]))
