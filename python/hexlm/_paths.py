import importlib.util
import os
from pathlib import Path

# A checkout's tests name its build folder.
NATIVE = Path(os.environ.get("HEXLM_NATIVE") or Path(__file__).parent / "native")


def installed_qnn() -> str | None:
    """The folder that the extra `qnn` brings, unless HEXLM_QNN names another."""
    spec = None if os.environ.get("HEXLM_QNN") else importlib.util.find_spec("onnxruntime_qnn")
    return str(Path(spec.origin).parent) if spec and spec.origin else None
