"""The requests that Envoy's ext_authz filter sends, made by hand: no test runs Envoy."""

import pytest
import yaml

from harness.gates import ask, passed_token
from harness.support import ROOT
from harness.trust import bearer


@pytest.fixture
def service():
    """The filter's http_service in examples/envoy.yaml."""
    listener = yaml.safe_load((ROOT / "examples/envoy.yaml").read_text())["static_resources"]["listeners"][0]
    manager = listener["filter_chains"][0]["filters"][0]["typed_config"]
    return manager["http_filters"][0]["typed_config"]["http_service"]


def check(connection, service, token, method="GET", target="/"):
    headers = {"host": "reports.example.com", "content-length": 0, "x-envoy-internal": "true",
               "x-forwarded-for": "192.0.2.1", **({"authorization": f"Bearer {token}"} if token else {})}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection.send(f"{method} {service['path_prefix']}{target} HTTP/1.1\r\n{head}\r\n".encode())
    return connection.receive(method)


def test_one_connection_serves_every_method_path_and_answer(gated, idp, service):
    proxy = gated().proxy
    callers = idp.token()
    ours, weak = (bearer(proxy, callers, {"scopes": [scope]}).token for scope in ("read", "write"))
    patterns = service["authorization_response"]["allowed_upstream_headers"]["patterns"]
    with proxy.connect() as connection:
        for method in ["GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "PROPFIND"]:
            for target in ["/", "/a/b?scope=write&x=%zz", "/../admin", "/../../livez", "//x", "/token"]:
                replies = [check(connection, service, token, method, target)
                           for token in (None, ours, weak, callers)]
                assert [reply.status for reply in replies] == [401, 200, 403, 200], (method, target)
                passed = [replies[1].headers[pattern["exact"]] for pattern in patterns]
                assert passed == [ask(proxy, ours).headers["Authorization"], "alice", "read"]
    assert proxy.verify(passed_token(replies[3]))["scope"] == "read"
