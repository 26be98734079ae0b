"""Run the command line as ``python -m echocrete``."""

from echocrete.cli.main import main

main()
