import pytest

from labelweave.core.weave.experts.partitioned import network
from labelweave.data.partitions import labelled, planning


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    """A thousand rows stand for a million. Only the job's own process reads these numbers."""
    monkeypatch.setattr(planning, "PARTITION_ROWS", 200)
    monkeypatch.setattr(labelled, "SAMPLE_ROWS", 150)
    monkeypatch.setattr(network, "MOST_STEPS", 500)
    monkeypatch.setattr(network, "most_epochs", lambda rows: 1)
