"""The `hexlm` command."""

import os
import sys
from typing import NoReturn

from ._paths import NATIVE, installed_qnn


def main() -> NoReturn:
    if folder := installed_qnn():
        os.environ["HEXLM_QNN"] = folder
    os.execv(NATIVE / "hexlm", ["hexlm", *sys.argv[1:]])


if __name__ == "__main__":
    main()
