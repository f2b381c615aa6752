import pytest

from harness.programs import Programs


@pytest.fixture
def programs(own, tmp_path):
    (tmp_path / "home").mkdir()
    return own(Programs(tmp_path / "home"))
