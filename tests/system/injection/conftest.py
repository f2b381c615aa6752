import pytest

from harness.injection import Injector


@pytest.fixture
def injector(platform):
    return Injector(platform)
