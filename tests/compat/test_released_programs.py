"""A program written against the release, run in a process of its own."""

from tests.compat.test_released_names import output_of


def test_a_program_that_uses_released_names_drives_a_pass_with_a_turn():
    assert output_of("tests.compat.released_program").split() == ["launched", "1", "Noted", "2"]
