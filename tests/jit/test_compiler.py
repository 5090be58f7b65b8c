"""Kernels run from our cache without numba, and through numba if we cannot build for it."""

import os
import subprocess
import sys

PROGRAM = """
import sys, polars
from cormel_import.engine.keyed.digests import digest_keys
print(digest_keys(polars.DataFrame({"key": ["a", "b" * 40]})).tolist(), "numba" in sys.modules)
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


def test_a_kernel_that_can_raise_is_refused(tmp_path):
    (tmp_path / "faulty.py").write_text(
        "from cormel_import.jit.compiler import kernel\n"
        "@kernel\ndef check(n: int) -> None:\n    if n: raise ValueError\ncheck(0)"
    )
    done = subprocess.run([sys.executable, tmp_path / "faulty.py"], capture_output=True, text=True)
    assert "KernelError: check can raise or allocate" in done.stderr
