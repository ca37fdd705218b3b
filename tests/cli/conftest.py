import functools
import os
from pathlib import Path

import pytest
from harness import PROGRAM, Copy

os.environ["HEXLM_NATIVE"] = str(Path(PROGRAM).parent)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["HEXLM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def copy_of(tmp_path):
    return functools.partial(Copy, folder=tmp_path)
