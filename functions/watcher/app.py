"""Lambda's entry to the watcher function."""

from functools import partial

from dunnage.handlers import live, watcher
from dunnage.kube import https

handler = partial(watcher.handle, outside=live.outside(https.connect))
