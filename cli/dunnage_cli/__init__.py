"""The `dunnage` command."""

import dunnage as dunnage  # installs the forwarding of released names, this package's among them
