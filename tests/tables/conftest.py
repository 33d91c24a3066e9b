import pytest

from tests.tables.files import Reader


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)
