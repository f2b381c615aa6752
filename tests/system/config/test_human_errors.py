"""Errors of operators and callers that must cost neither a secret, nor a wider token, nor the process."""

import pytest

from harness.proxy import KEYS_ROUTE, PASSWORD
from harness.support import replace_file


def test_an_empty_flag_leaves_the_environment_in_force(key_proxy):
    proxy = key_proxy("--token-scopes=", TOKEN_SCOPES="read").ready()
    assert proxy.verify(proxy.mint().token)["scopes"] == ["read"]


def test_narrowing_in_the_query_is_refused(key_proxy):
    proxy = key_proxy(TOKEN_SCOPES="read admin").ready()
    assert proxy.request("POST", KEYS_ROUTE + "?scopes=read").status == 400
    assert proxy.request("POST", KEYS_ROUTE + "?trace=1").status == 200


def test_a_token_pasted_as_its_path_is_not_repeated(plugin_proxy):
    proxy = plugin_proxy(VAULT_TOKEN_FILE="hvs.CAESIJ0000000000000000000000").exits(2)
    assert "VAULT_TOKEN_FILE: it must be the path" in proxy.stderr


@pytest.mark.parametrize("form", ["http://bob:{}/x@127.0.0.1:9", "htp://bob:{}@127.0.0.1:9"])
def test_a_malformed_proxy_url_is_fatal_and_keeps_its_password(key_proxy, form):
    proxy = key_proxy(SERVICE_METADATA_URL="http://metadata.invalid/", http_proxy=form.format(PASSWORD))
    assert "http_proxy" in proxy.exits(1).logs()[-1]["error"]


def test_a_half_written_metadata_file_is_waited_for(key_proxy, tmp_path):
    path = replace_file(tmp_path / "services.json", '{"services":[{"service_')
    proxy = key_proxy(SERVICE_METADATA_URL=None, SERVICE_METADATA_FILE=path)
    proxy.wait_retries("metadata")
    replace_file(path, '{"services":[{"service_id":"late"}]}')
    assert proxy.ready().mint().json["issuer_service_id"] == "late"
