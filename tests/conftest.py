import os
from pathlib import Path

import pytest
from hypothesis import settings

# One thread a test process: workers and ranks share the cores, and results do not then depend on their number.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data/` and `reference/`."""
    folder = os.environ.get("MONAI_RESHAPE_SHARED")
    if not folder:
        pytest.skip("MONAI_RESHAPE_SHARED is not set")
    return Path(folder).resolve()
