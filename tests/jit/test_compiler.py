"""Kernels run from our cache without numba, and through numba if we cannot build for it."""

import os
import subprocess
import sys

PROGRAM = """
import sys, polars
from cormel_import.engine.spill import hash_texts
print(hash_texts(polars.Series(["a", "b" * 40])).tolist(), "numba" in sys.modules)
"""
CHANGED = "from numba.core.ccallback import CFunc; del CFunc.inspect_llvm"


def run(cache, first=""):
    places = {"CORMEL_IMPORT_CACHE": str(cache), "NUMBA_CACHE_DIR": str(cache / "numba")}
    command = [sys.executable, "-c", first + PROGRAM]
    return subprocess.check_output(command, env=os.environ | places, text=True).rsplit(maxsplit=1)


def test_a_changed_numba_gives_the_same_results_from_its_own_cache(tmp_path):
    hashes, _ = run(tmp_path / "ours")
    assert run(tmp_path / "ours") == [hashes, "False"]
    assert run(tmp_path / "changed", CHANGED) == [hashes, "True"]
    assert [bool(list(tmp_path.glob(f"{name}/**/*.nbi"))) for name in ("ours", "changed")] == [
        False,
        True,
    ]
