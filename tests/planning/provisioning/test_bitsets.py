"""Bitset queries agree with a plain scan."""

from hypothesis import given
from hypothesis import strategies as st

from dunnage.planning.provisioning.offerings.bitsets import ThresholdIndex, members


@given(st.lists(st.integers(0, 9)), st.integers(-1, 10))
def test_a_threshold_index_finds_the_members_that_a_scan_would(amounts, asked):
    index = ThresholdIndex((amount, 1 << number) for number, amount in enumerate(amounts))
    numbers = range(len(amounts))
    assert list(members(index.at_least(asked))) == [
        number for number in numbers if amounts[number] >= asked
    ]
    assert list(members(index.above(asked))) == [
        number for number in numbers if amounts[number] > asked
    ]
