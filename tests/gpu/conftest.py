import pytest

import explorer as ex
from explorer.arch.targets import Target
from explorer.gpu.client import NoGpuError, started_worker


@pytest.fixture(scope="module")
def sample():
    """Gives a sample kernel in the latest build that this GPU runs."""
    try:
        with started_worker() as worker:
            gpu = worker.gpu()
    except NoGpuError as reason:
        pytest.skip(f"needs a GPU: {reason}")

    def sample(name, pattern=None):
        kernels = ex.sample(name).kernels(pattern)
        usable = [each for each in kernels if Target.parse(each.arch).runs_on(gpu.target)]
        return usable[-1] if usable else pytest.skip(f"{name} is not built for {gpu.target}")

    return sample
