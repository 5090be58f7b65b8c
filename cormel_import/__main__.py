"""Run the command line as `python -m cormel_import`."""

from cormel_import.cli import main

main()
