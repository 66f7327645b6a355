"""Opacus's privacy analyses without the rest of Opacus, which would load 550 MB of PyTorch."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

_PACKAGE = "opacus_accountants"


@cache
def analysis(name: str) -> ModuleType:
    """The module `opacus.accountants.analysis.NAME`, which needs only SciPy."""
    opacus = importlib.util.find_spec("opacus")
    assert opacus is not None and opacus.origin is not None  # noqa: PT018
    package = sys.modules.setdefault(_PACKAGE, ModuleType(_PACKAGE))
    package.__path__ = [str(Path(opacus.origin).parent / "accountants")]
    # The PRV analysis imports this class, and PyTorch with it, for a function that we do not call.
    unused = sys.modules.setdefault(f"{_PACKAGE}.rdp", ModuleType(f"{_PACKAGE}.rdp"))
    vars(unused)["RDPAccountant"] = None
    return importlib.import_module(f"{_PACKAGE}.analysis.{name}")
