import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# No test downloads an encoder unless it names one. This is set on import, for fixtures of every scope.
os.environ["LABELWEAVE_ENCODER"] = "none"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Its sibling `oracles` holds Mulan's scores."""
    folder = os.environ.get("LABELWEAVE_DATA")
    if not folder:
        pytest.skip("LABELWEAVE_DATA is not set")
    if not (Path(folder) / "yeast.arff.gz").is_file():
        pytest.fail(f"LABELWEAVE_DATA={folder} does not hold the data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test may read or change the state of the person who runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PREFECT_")]:
            patch.delenv(name)
        home = tmp_path_factory.mktemp("home")
        patch.setenv("LABELWEAVE_HOME", str(home))
        patch.setenv("PREFECT_HOME", str(home / "prefect"))
        yield home
