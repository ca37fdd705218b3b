import functools
import os
from pathlib import Path

import pytest
from harness import PROGRAM, Copy

os.environ["HEXLM_NATIVE"] = str(Path(PROGRAM).parent)


@pytest.fixture
def copy_of(tmp_path):
    return functools.partial(Copy, folder=tmp_path)
