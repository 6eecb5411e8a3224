"""Lambda's entry to the reconciler function."""

from functools import partial

from dunnage.handlers import live, reconciler
from dunnage.kube import https

handler = partial(reconciler.handle, outside=live.outside(https.connect))
