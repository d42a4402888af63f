import signal
from functools import partial

import pytest
from support.traffic import in_this_process


@pytest.fixture
def monitor():
    handler = signal.getsignal(signal.SIGTERM)
    yield partial(in_this_process, "monitor")
    signal.signal(signal.SIGTERM, handler)
