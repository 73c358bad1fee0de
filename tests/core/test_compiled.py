import subprocess
import sys

HEADER = "from labelweave.core.compiled import kernel\n"


def test_a_cached_kernel_follows_a_change_in_one_that_it_imports(tmp_path):
    (tmp_path / "caller.py").write_text(
        HEADER + "from callee import value\n@kernel\ndef twice():\n    return 2 * value()\nprint(twice())"
    )
    for value in (1, 21):
        (tmp_path / "callee.py").write_text(HEADER + f"@kernel\ndef value():\n    return {value}\n")
        printed = subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path, text=True)
        assert int(printed) == 2 * value
