"""Refuses a file that would take far more memory than any real input of its size, unparsed.

Parsed, an empty mapping takes about thirty times the room that it does as text, and gzip packs
such text a thousandfold. What tells a real dump from it is that a dump's values come in objects.
"""

from dunnage_cli.inputs.syntax import MAX_OBJECTS, TOO_MANY_OBJECTS, Unreadable

MAX_GZIP_RATIO = 400  # only a run of a few bytes, repeated, packs tighter
MAX_LOOSE_VALUES = 4_000_000
MAX_VALUES_PER_OBJECT = 5_000

_ANY_RATIO_BYTES = 32 * 2**20
# Every value in a list or mapping follows one of these, in JSON and in YAML.
_VALUE_MARKS = ("{", "[", ",", "\n", "- ")
_OBJECT_MARKS = ('"metadata"', "metadata:")


def most_unpacked_bytes(packed_bytes: int) -> int:
    """Returns the size to which a gzip file of so many bytes may unpack."""
    return max(_ANY_RATIO_BYTES, MAX_GZIP_RATIO * packed_bytes)


def check_value_count(text: str) -> None:
    """Raises Unreadable if the text holds too many objects, or too many values for its objects.

    Both are estimated by counting punctuation and `metadata` keys, which takes no memory.
    """
    values = sum(map(text.count, _VALUE_MARKS))
    if values <= MAX_LOOSE_VALUES:
        return
    objects = sum(map(text.count, _OBJECT_MARKS))
    if objects > MAX_OBJECTS:
        raise Unreadable(TOO_MANY_OBJECTS)
    if values > MAX_LOOSE_VALUES + MAX_VALUES_PER_OBJECT * objects:
        raise Unreadable(
            f"holds about {values:,} values but only {objects:,} Kubernetes objects; a file may "
            f"hold {MAX_LOOSE_VALUES:,} values, and {MAX_VALUES_PER_OBJECT:,} more for each object"
        )
