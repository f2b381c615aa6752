import pytest

from harness.gates import Gated


@pytest.fixture
def gated(key_proxy, tmp_path, idp):
    """gated(settings, **sections) is a ready Gated that trusts `idp`."""
    def start(settings=None, **sections):
        started = Gated(key_proxy, tmp_path / "trust.json", idp, settings, **sections)
        started.proxy.ready()
        return started
    return start
