"""Lambda's entry to the catalog function."""

from functools import partial

from dunnage.handlers import catalog, live

handler = partial(catalog.handle, outside=live.outside())
