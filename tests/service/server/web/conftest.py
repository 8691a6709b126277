import pytest
from support.browser import chromium


# Not for the session: Playwright keeps an event loop running in this thread, which other tests need for their own.
@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started
