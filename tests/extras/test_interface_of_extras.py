"""The parts of the recorded interface that need the extras."""

import interface
import pytest


@pytest.mark.parametrize("part", ["adapters", "mcp"])
def test_the_interface_is_as_recorded(part):
    interface.check(part)
