import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from sr2_jax.mechanisms.devices import start_jax

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_default_matmul_precision", "highest")  # A GPU's float32 is TF32 otherwise.
start_jax()

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder with the golden vectors and the real data, which the repository does not hold."""
    folder = Path(os.environ.get("SR2_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "golden").is_dir():
        reason = f"no golden vectors and data in {folder}; set SR2_SHARED"
        pytest.fail(reason) if os.environ.get("SR2_REQUIRE_SHARED") else pytest.skip(reason)
    return folder
