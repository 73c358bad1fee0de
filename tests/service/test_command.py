import os
import re
import subprocess
import sys

import httpx
import pytest

from labelweave import Tagger

# The engines cannot be imported in the server's process.
PROGRAM = """
import sys
sys.modules.update(prefect=None, dask=None, distributed=None)
from labelweave.cli.main import main
main()
"""


@pytest.mark.slow
def test_the_command_serves_without_the_engines_and_follows_its_file(tmp_path):
    texts, path = ["card was declined", "app crashes"] * 6, tmp_path / "m"
    Tagger("llsf").fit(texts, ["billing", "bug"] * 6).model_.save(path)
    command = [sys.executable, "-c", PROGRAM, "serve", path, "--port", "0"]
    environment = os.environ | {"LABELWEAVE_SERVE_TOKEN": "sesame"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))

            def post(token):
                headers, body = {"Authorization": f"Bearer {token}"}, {"rows": [{"text": "app crashes"}]}
                return httpx.post(f"{url}/predict", json=body, headers=headers, timeout=60, trust_env=False)

            assert post("wrong").status_code == 401
            assert post("sesame").json()["predictions"][0]["labels"] == ["bug"]
            Tagger("llsf").fit(texts, ["billing", "defect"] * 6).model_.save(path)
            assert "Switched" in server.stderr.readline()
            assert post("sesame").json()["predictions"][0]["labels"] == ["defect"]
        finally:
            server.terminate()
        assert "crashes" not in server.stderr.read()
