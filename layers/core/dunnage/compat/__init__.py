"""Keeps every released module, class, function and method working under its released name.

`renamed` lists what has moved, `retired` holds released code that the project itself has no more
use for, and `forwarding` serves both to importers. Nothing else in the project imports from here.
"""
