"""`python -m dunnage_cli` is `dunnage`."""

import sys

from dunnage_cli.main import main

sys.exit(main())
