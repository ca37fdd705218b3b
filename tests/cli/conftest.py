import functools

import pytest
from harness import Copy


@pytest.fixture
def copy_of(tmp_path):
    return functools.partial(Copy, folder=tmp_path)
