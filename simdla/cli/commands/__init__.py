"""One module per command, each with a `command`. `simdla.cli.main` lists them."""
