import pytest

from policy_rig import Policies


@pytest.fixture
def policies(platform):
    """The issuer is not started yet."""
    return Policies(platform)
