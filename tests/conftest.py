import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "simdla",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("simdla")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party measurements, which is not part of the project."""
    folder = os.environ.get("SIMDLA_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SIMDLA_DATA does not name the folder of third-party measurements")
    return Path(folder)
