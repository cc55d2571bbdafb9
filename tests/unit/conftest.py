"""The fixture that the tests of the demo's state share."""

import pytest
from demo_visitor import Visitor


@pytest.fixture
def visitor():
    return Visitor()
