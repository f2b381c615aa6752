"""Whatever is valid until a time follows the wall clock when that jumps, as it does after a suspend."""

import json
import time
from datetime import datetime

import pytest

from harness.limits import metric
from harness.oauth import JwtServer
from harness.sidecar import claims_of
from harness.standin import Gate, answer
from harness.support import replace_file
from harness.trust import bearer
from harness.wall_clock import HOUR, WallClock


@pytest.fixture
def clock(tmp_path):
    return WallClock(tmp_path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "token"


@pytest.fixture
def server(own):
    return own(JwtServer()).up()


@pytest.fixture
def sidecar(launch, server, clock, tmp_path):
    return lambda **settings: launch(
        LISTEN_ADDR="127.0.0.1:0", RETRY_INITIAL="20ms", RETRY_MAX="100ms", OAUTH_TOKEN_URL=server.token_url,
        OAUTH_IDENTITY_FILE=replace_file(tmp_path / "identity", "identity"), **clock.settings, **settings)


@pytest.mark.parametrize("jump", [2 * HOUR, 2400, -2 * HOUR])
def test_token_file_is_renewed(key_proxy, clock, path, jump):
    proxy = key_proxy(TOKEN_FILE=path, TOKEN_TTL="1h", **clock.settings).ready()
    clock.jump(jump)
    proxy.wait_until(lambda: abs(claims_of(path.read_text())["iat"] - clock.now()) < 60, "a new token")
    expiry = metric(proxy.ready(), "dependency_expiry_timestamp_seconds", kind="file")
    assert expiry == pytest.approx(claims_of(path.read_text())["exp"], abs=2)


def test_no_probe_passes_over_an_expired_token(sidecar, server, clock, path):
    server.now = clock.now
    proxy = sidecar(TOKEN_FILE=path).ready()
    server.behaviour = gate = Gate(server.grant)
    clock.jump(2 * HOUR)
    report = proxy.probe("/readyz?verbose").text
    assert "[-]files failed" in report and "[-]signer failed" in report
    gate.open()
    assert claims_of(proxy.ready().mint().token)["exp"] > clock.now()
    assert claims_of(path.read_text())["exp"] > clock.now()


def test_token_outlasts_a_clock_that_was_wrong_for_a_while(sidecar, server, clock, path):
    proxy = sidecar(TOKEN_FILE=path).ready()
    server.behaviour = answer(503)
    clock.jump(365 * 24 * HOUR)
    proxy.unready().wait_retries("signer")
    clock.set(0)
    assert proxy.ready().mint().token == path.read_text() == server.tokens[0]


def test_token_on_demand_is_renewed_at_half_its_life(sidecar, server, clock):
    server.now = clock.now
    proxy = sidecar().ready()
    old = proxy.mint({"scopes": ["a"]}).token
    clock.jump(2400)
    assert proxy.mint({"scopes": ["a"]}).token != old


def test_expiry_in_a_file_is_by_our_clock(sidecar, clock, path):
    proxy = sidecar(TOKEN_FILES=json.dumps([{"path": str(path), "format": "json"}])).ready()
    clock.jump(-2 * HOUR)

    def left():
        return datetime.fromisoformat(json.loads(path.read_text())["expires_at"]).timestamp() - clock.now()
    proxy.wait_until(lambda: HOUR - 60 < left() <= HOUR, "an expiry within the hour")


def test_token_from_the_future_is_not_ready(transit_proxy, transit, relay, clock, path):
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, TOKEN_FILE=path, **clock.settings).ready()
    relay.faults["/sign/"] = answer(503)
    clock.jump(-2 * HOUR)
    proxy.wait_until(lambda: "[-]files failed" in proxy.probe("/readyz?verbose").text, "the check to fail")
    relay.faults.clear()
    proxy.ready()
    assert claims_of(path.read_text())["iat"] <= clock.now()


def test_token_is_ready_again_once_the_clock_is_right(transit_proxy, transit, relay, clock, path):
    proxy = transit_proxy(transit, VAULT_ADDR=relay.url, TOKEN_FILE=path, **clock.settings).ready()
    token = path.read_text()
    relay.behaviour = answer(503)
    for offset, verdict in [(-2 * HOUR, "[-]files"), (0, "[+]files"), (2 * HOUR, "[-]files")]:
        clock.set(offset)
        proxy.wait_until(lambda: verdict in proxy.probe("/readyz?verbose").text, verdict)
    assert path.read_text() == token


def test_vault_login_is_replaced(transit_proxy, transit, auth, clock):
    auth.set_role(transit.name, token_ttl=HOUR, token_type="batch")
    proxy = transit_proxy(transit, **auth.settings, **clock.settings).ready()
    clock.jump(2400)
    proxy.wait_until(lambda: len(proxy.logs(msg="logged in to Vault")) == 2, "a second login")


def test_keys_of_an_issuer_are_fetched_again(trusting, idp, clock):
    proxy = trusting(idp, **clock.settings).ready()
    token = idp.token(lifetime=10 * HOUR)
    assert bearer(proxy, token).token
    idp.keys.clear()
    idp.add_key()
    clock.jump(2 * HOUR)
    proxy.wait_until(lambda: idp.key_fetches == 2, "a refresh")
    proxy.wait_until(lambda: bearer(proxy, token).status == 401, "the old key to go")


def test_keys_of_an_issuer_that_is_down_last_a_day(trusting, idp, clock):
    proxy = trusting(idp, RATE_LIMIT=0, **clock.settings).ready()
    token = idp.token(lifetime=100 * HOUR)
    assert bearer(proxy, token).token
    idp.down()
    clock.jump(23 * HOUR)
    proxy.wait_retries(idp.issuer)
    assert bearer(proxy, token).token
    clock.jump(3 * HOUR)
    proxy.wait_until(lambda: "issuer_unresolved" in bearer(proxy, token).text, "the keys to go")


def test_managed_keys_that_went_unread_no_longer_sign(key_proxy, clock, tmp_path):
    store = tmp_path / "keys.json"
    proxy = key_proxy(SIGNING_KEY_FILE=None, KEY_STORE=store, **clock.settings).ready()
    contents = store.read_text()
    replace_file(store, "damaged")
    clock.jump(48 * HOUR)
    proxy.unready().wait_log(msg="the clock jumped forwards")
    assert proxy.mint().status == 503
    replace_file(store, contents)
    assert proxy.ready().mint().token


def test_plugin_token_is_judged_by_vaults_clock(plugin_proxy, clock, path):
    clock.set(12 * HOUR - 2)
    proxy = plugin_proxy(TOKEN_FILE=path, **clock.settings).ready()
    assert metric(proxy, "dependency_lifetime_seconds", kind="file") == pytest.approx(12 * HOUR, abs=30)


@pytest.mark.parametrize("offset", [3598, 2 * HOUR, -2 * HOUR])
@pytest.mark.parametrize("source", ["Date", "iat"])
def test_oauth_token_is_judged_by_the_servers_clock(sidecar, server, clock, offset, source):
    clock.set(offset)
    server.changes = {"expires_in": 2 * HOUR if source == "Date" else HOUR}
    server.claims, server.headers = ({"iat": None}, {}) if source == "Date" else ({}, {"Date": None})
    expiry = metric(sidecar().ready(), "dependency_expiry_timestamp_seconds", kind="signer")
    assert expiry == pytest.approx(clock.now() + HOUR, abs=30)


def test_token_that_has_expired_by_the_servers_date_is_not_served(sidecar, server):
    server.claims = {"iat": int(time.time()) - 2 * HOUR, "exp": int(time.time()) - HOUR}
    proxy = sidecar()
    proxy.wait_log("already expired", dependency="signer")
    assert proxy.probe().status == 503 and proxy.mint().status >= 500


@pytest.mark.parametrize("stated", [None, 1800, 2 * HOUR])
def test_old_token_without_a_date_is_judged_by_our_clock(sidecar, server, stated):
    now = int(time.time())
    server.claims, server.headers = {"iat": now - 3000, "exp": now + 600}, {"Date": None}
    server.changes = {"expires_in": stated}
    expiry = metric(sidecar().ready(), "dependency_expiry_timestamp_seconds", kind="signer")
    assert expiry == pytest.approx(now + 600, abs=2)


@pytest.mark.slow
def test_repeated_token_without_a_date_gains_no_life(sidecar, server):
    now = int(time.time())
    server.claims, server.headers = {"jti": "same", "iat": now, "exp": now + 5}, {"Date": None}
    server.changes = {"expires_in": 5}
    sidecar().ready().unready()
