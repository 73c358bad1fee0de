import os
import subprocess
import sys

import numpy as np

from labelweave.core.parallel.compiled import inner, kernel

HEADER = "from labelweave.core.parallel.compiled import kernel\n"


def test_a_cached_kernel_follows_a_change_in_one_that_it_imports(tmp_path):
    (tmp_path / "caller.py").write_text(
        HEADER + "from callee import value\n@kernel\ndef twice():\n    return 2 * value()\nprint(twice())"
    )
    for value in (1, 21):
        (tmp_path / "callee.py").write_text(HEADER + f"@kernel\ndef value():\n    return {value}\n")
        printed = subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path, text=True)
        assert int(printed) == 2 * value


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "lone.py").write_text(HEADER + "@kernel\ndef value():\n    return 42\nprint(value())")
    # A file stands where each cache folder would be, which stops even root.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    printed = subprocess.check_output([sys.executable, "-B", "lone.py"], cwd=tmp_path, env=os.environ | homes)
    assert int(printed) == 42


def test_an_inner_kernel_has_no_reference_counts_and_no_wrappers():
    @inner
    def first(values):
        return values[0]

    @kernel(cache=False)
    def outer(values):
        return first(values)

    assert outer(np.array([7.0])) == 7
    (compiled,) = first.overloads.values()
    assert not compiled.target_context.enable_nrt
    code = compiled.library.get_llvm_str()
    assert "cpython" not in code and "cfunc" not in code
