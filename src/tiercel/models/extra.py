"""The packages that only making a model needs."""

import importlib.util
import sys

from tiercel.models.errors import ModelError


def require_extra(package: str, purpose: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise ModelError(
            f"{purpose} needs {package}, which {sys.executable} lacks: "
            "pip install '.[models]' in Tiercel's checkout"
        )
