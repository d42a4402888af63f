from pathlib import Path

import pytest
from support.labelling import JUDGES

from ragstage.store.database import Database


@pytest.fixture
def database():
    Path("judges.py").write_text(JUDGES)
    with Database() as opened:
        yield opened
