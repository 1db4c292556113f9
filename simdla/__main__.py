"""`python -m simdla` is the `simdla` command."""

import sys

from simdla.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
