import pytest

from harness.api_server import ApiServer


@pytest.fixture
def store(tmp_path):
    return tmp_path / "keys.json"


@pytest.fixture
def managed(key_proxy, store):
    """managed(period) starts a proxy with managed keys, whose tokens live for one period."""
    def start(*arguments, period="1h", **settings):
        return key_proxy(*arguments, **{"SIGNING_KEY_FILE": None, "KEY_STORE": store, "KEY_ROTATION": period,
                                        "TOKEN_TTL": period, "RATE_LIMIT": 0, **settings})
    return start


@pytest.fixture
def api(authority, tmp_path, own):
    return own(ApiServer(authority, tmp_path)).up()
