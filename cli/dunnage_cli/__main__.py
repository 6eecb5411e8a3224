"""Runs the `dunnage` command as `python -m dunnage_cli`."""

import sys

from dunnage_cli.main import main

sys.exit(main())
