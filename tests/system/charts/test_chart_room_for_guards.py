"""With accessPolicies a replica holds a connection for each guard, and has the memory for them."""

import pytest

from harness.charts import LEAST, proxy_of, render, settings_of

ON = "accessPolicies.enabled=true"


@pytest.mark.parametrize("values, connections, memory", [
    ([], "1024", "64Mi"),
    ([ON], "4096", "192Mi"),
    ([ON, "resources.limits.cpu=1"], "4096", "192Mi"),
    ([ON, "resources.limits.memory=80Mi"], "1024", "80Mi"),
    ([ON, "maxConnections=500"], "500", "64Mi"),
    ([ON, "resources.limits=null"], "1024", None),
])
def test_both_limits_rise_unless_either_is_set(values, connections, memory):
    manifests = render(*LEAST, "token.scopes={read}", *values)
    assert settings_of(manifests)["MAX_CONNECTIONS"] == connections
    assert proxy_of(manifests)["resources"].get("limits", {}).get("memory") == memory
