"""Lambda's entry to the interruption function."""

from functools import partial

from dunnage.handlers import interruption, live
from dunnage.kube import https

handler = partial(interruption.handle, outside=live.outside(https.connect))
