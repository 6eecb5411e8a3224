"""Lambda's entry to the interruption function."""

from functools import partial

from dunnage.handlers import interruption, live

handler = partial(interruption.handle, outside=live.outside())
