import pytest

from tools.jupyter_lab import find_chromium, running_lab


@pytest.fixture(scope="session")
def lab():
    if find_chromium() is None:
        pytest.skip("needs Chromium on PATH, or its path in $CHROMIUM")
    from playwright.sync_api import expect

    expect.set_options(timeout=15_000)
    with running_lab() as lab:
        yield lab
