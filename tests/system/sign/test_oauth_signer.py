"""The oauth signer against a stand-in: what it sends, what it holds, and what it makes of bad replies."""

import base64
import contextlib
import time

import jwt
import pytest

from harness.client import encode_request
from harness.limits import metric
from harness.oauth import TokenServer, form_of
from harness.proxy import KEYS_ROUTE, PASSWORD
from harness.standin import Gate, answer, hang_up, redirect
from harness.support import mount_secret, replace_file, wait_for
from harness.trust import GRANT_TYPE, TOKEN_TYPE

IDENTITY = "identity-" + PASSWORD


@pytest.fixture
def server(own):
    return own(TokenServer()).up()


@pytest.fixture
def identity(tmp_path):
    return mount_secret(tmp_path / "projected", "token", IDENTITY)


@pytest.fixture
def sidecar(launch, server, identity):
    base = {"LISTEN_ADDR": "127.0.0.1:0", "RETRY_INITIAL": "20ms", "RETRY_MAX": "100ms", "RATE_LIMIT": 0,
            "OAUTH_TOKEN_URL": server.token_url, "OAUTH_IDENTITY_FILE": identity}
    return lambda *arguments, **settings: launch(*arguments, **{**base, **settings})


def scoped(proxy, *scopes):
    return proxy.mint({"scopes": scopes})


# What is sent

EXCHANGE = {"grant_type": [GRANT_TYPE], "subject_token": [IDENTITY],
            "subject_token_type": [TOKEN_TYPE + "jwt"]}


@pytest.mark.parametrize("settings, form", [
    ({}, EXCHANGE),
    ({"OAUTH_GRANT": "jwt-bearer"},
     {"grant_type": ["urn:ietf:params:oauth:grant-type:jwt-bearer"], "assertion": [IDENTITY]}),
    ({"OAUTH_GRANT": "client-credentials"},
     {"grant_type": ["client_credentials"], "client_assertion": [IDENTITY],
      "client_assertion_type": ["urn:ietf:params:oauth:client-assertion-type:jwt-bearer"]}),
    ({"TOKEN_SCOPES": "read,write", "TOKEN_AUDIENCE": "a,b", "OAUTH_CLIENT_ID": "me&you"},
     {**EXCHANGE, "scope": ["read write"], "audience": ["a", "b"], "client_id": ["me&you"]}),
    ({"OAUTH_PARAMS": "subject_token_type=id_token&connector_id=a%26b"},
     {**EXCHANGE, "subject_token_type": ["id_token"], "connector_id": ["a&b"]}),
])
def test_only_what_is_set_is_sent(sidecar, server, settings, form):
    assert sidecar(**settings).ready().mint().token == server.tokens[0]
    [call] = server.calls
    assert (call.method, call.headers.get_content_type()) == ("POST", "application/x-www-form-urlencoded")
    assert form_of(call) == form
    assert "Authorization" not in call.headers


def test_the_secret_goes_by_basic_alone(sidecar, server, tmp_path):
    sidecar(OAUTH_GRANT="client-credentials", OAUTH_IDENTITY_FILE=None, OAUTH_CLIENT_ID="a:b",
            OAUTH_CLIENT_SECRET_FILE=replace_file(tmp_path / "secret", PASSWORD + "+\n")).ready()
    [call] = server.calls
    pair = f"a%3Ab:{PASSWORD}%2B"
    assert call.headers["Authorization"] == "Basic " + base64.b64encode(pair.encode()).decode()
    assert form_of(call) == {"grant_type": ["client_credentials"]}


# Starting

@pytest.mark.parametrize("settings, said", [
    ({"OAUTH_TOKEN_URL": "127.0.0.1/token"}, "OAUTH_TOKEN_URL"),
    ({"OAUTH_TOKEN_URL": f"http://me:{PASSWORD}@127.0.0.1/token"}, "OAUTH_CLIENT_SECRET_FILE"),
    ({"OAUTH_IDENTITY_FILE": None}, "OAUTH_IDENTITY_FILE"),
    ({"OAUTH_GRANT": "password"}, "OAUTH_GRANT"),
    ({"TOKEN_TTL": "5m"}, "the OAuth server decides"),
    ({"LISTEN_ADDR": "0.0.0.0:0", "TOKEN_SCOPES": "read"}, "TOKEN_AUDIENCE"),
    ({"LISTEN_ADDR": "0.0.0.0:0", "TOKEN_AUDIENCE": "api"}, "TOKEN_SCOPES"),
])
def test_bad_settings_end_it_before_it_asks(sidecar, server, settings, said):
    assert said in sidecar(**settings).exits(2).stderr
    assert not server.calls


def test_it_takes_no_trust_file(sidecar, trust_file, idp):
    proxy = sidecar(TRUST_FILE=trust_file.write([idp.entry()], [idp.rule()]))
    assert "a token for our own identity" in proxy.exits(2).stderr


def test_the_certificate_is_verified(sidecar, own, authority):
    secure = own(TokenServer(authority.server_context())).up()
    assert "OAUTH_CA_FILE" in sidecar(OAUTH_TOKEN_URL=secure.token_url).exits(1).stderr
    assert not secure.calls
    proxy = sidecar(OAUTH_TOKEN_URL=secure.token_url, OAUTH_CA_FILE=authority.file)
    assert proxy.ready().mint().token == secure.tokens[0]


WRONG_PLACE = {
    "404": (answer(404), "token endpoint itself"),
    "405": (answer(405), "token endpoint itself"),
    "a page": (answer(200, f"<html>{IDENTITY}"), "not valid JSON"),
    "no token": (answer(200, {"id_token": PASSWORD}), "no access_token"),
    "two lines": (answer(200, {"access_token": PASSWORD + "\r\nX: y"}), "not fit for a header"),
    "a long token": (answer(200, {"access_token": PASSWORD * 1000}), "not fit for a header"),
    "a large reply": (answer(200, {"access_token": "a", "more": "a" * 2**20}), "over the limit"),
}


@pytest.mark.parametrize("name", WRONG_PLACE)
def test_what_is_no_token_endpoint_ends_it(sidecar, server, name):
    server.behaviour, said = WRONG_PLACE[name]
    assert said in sidecar().exits(1).stderr
    assert len(server.calls) == 1


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(sidecar, server, own, status):
    other = own(TokenServer()).up()
    server.behaviour = redirect(f"{other.token_url}?shown={IDENTITY}", status)
    assert "follows no redirect" in sidecar().exits(1).stderr
    assert other.connections == 0


def test_it_outlasts_refusals_and_outages(sidecar, server):
    server.script.extend([
        hang_up, *(answer(status, "<html>") for status in (400, 401, 403, 408, 429, 500, 502, 503)),
        answer(503, "a" * 2**21), answer(403, "a" * 2**21), answer(200, {"error": "temporarily_unavailable"}),
        answer(401, {"error": "invalid_client"}), answer(200, {"access_token": "a", "expires_in": -1})])
    server.behaviour = gate = Gate(server.grant)
    proxy = sidecar()
    proxy.wait_until(lambda: gate.held, "the end of the failures")
    assert (proxy.probe().status, proxy.probe("/healthz").status) == (503, 200)
    gate.open()
    assert proxy.ready().mint().token == server.tokens[0]


def test_retry_statuses_make_a_404_passing(sidecar, server):
    server.script.extend([answer(404)] * 2)
    assert sidecar(RETRY_STATUSES=404).ready().mint().token == server.tokens[0]


# Holding

def test_a_token_is_served_through_failures_until_it_expires(sidecar, server):
    server.changes = {"expires_in": 4}
    server.script.extend([server.grant, server.grant, *(each for each, _ in WRONG_PLACE.values())])
    server.behaviour = hang_up
    proxy = sidecar().ready()
    tokens = [proxy.mint().token, scoped(proxy, "read").token]
    proxy.wait_retries("signer")
    assert [proxy.mint().token, scoped(proxy, "read").token] == tokens
    assert proxy.probe().status == 200

    proxy.unready()
    assert time.monotonic() - server.granted[0][0] > 3.5
    assert proxy.mint().refusal[0] == 503
    wait_for(lambda: scoped(proxy, "read").status == 503, "the other token to expire")
    server.behaviour = server.grant
    assert proxy.ready().mint().token not in tokens


@pytest.mark.parametrize("expires_in, exp, life", [(900, 7200, 900), ("900", None, 900), (None, 7200, 7200),
                                                   (None, None, 300)])
def test_the_lifetime_is_in_the_metrics(sidecar, server, expires_in, exp, life):
    before = time.time()
    server.changes = {"expires_in": expires_in}
    if exp:
        server.changes["access_token"] = jwt.encode({"exp": int(before) + exp}, "k" * 32)
    proxy = sidecar().ready()
    expiry = metric(proxy, "dependency_expiry_timestamp_seconds", kind="signer")
    taken = time.time() - before + 2
    assert expiry == pytest.approx(before + life, abs=taken)
    assert metric(proxy, "dependency_lifetime_seconds", kind="signer") == pytest.approx(life, abs=taken)


def test_a_crowd_shares_one_request(sidecar, server):
    proxy = sidecar().ready()
    server.behaviour = gate = Gate(server.grant)
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(proxy.connect()) for _ in range(40)]
        for n, caller in enumerate(crowd):
            caller.send(encode_request("POST", KEYS_ROUTE, {"scopes": ["a", "b"] if n % 2 else ["b", "a"]}))
        gate.wait_held()
        assert proxy.mint().token == server.tokens[0]
        gate.open()
        assert {caller.receive().token for caller in crowd} == {server.tokens[1]}
    assert len(server.calls) == 2


def test_64_tokens_are_kept_and_the_longest_unused_goes(sidecar, server):
    proxy = sidecar().ready()
    tokens = [scoped(proxy, f"s{n}").token for n in range(64)]
    assert len(set(tokens)) == 64
    assert [scoped(proxy, f"s{n}").token for n in range(64)] == tokens
    assert scoped(proxy, "s0").token == tokens[0]
    assert scoped(proxy, "s64").token == server.tokens[65]
    assert scoped(proxy, "s0").token == tokens[0]
    assert scoped(proxy, "s1").token == server.tokens[66]
    assert proxy.mint().token == server.tokens[0]


def test_a_changed_identity_renews_every_token(sidecar, server, identity):
    proxy = sidecar().ready()
    old = [proxy.mint().token, scoped(proxy, "read").token]
    mount_secret(identity.parent, identity.name, "second")
    wait_for(lambda: proxy.mint().token not in old, "a new token")
    assert scoped(proxy, "read").token not in old
    assert [form["subject_token"] for _, form in server.granted] == [[IDENTITY]] * 2 + [["second"]] * 2


def test_a_token_that_was_on_its_way_when_the_identity_changed_is_not_kept(sidecar, server, identity):
    proxy = sidecar().ready()
    gate = Gate(server.grant)
    server.script.append(gate)
    with proxy.connect() as caller:
        caller.send(encode_request("POST", KEYS_ROUTE, {"scopes": ["a"]}))
        gate.wait_held()
        mount_secret(identity.parent, identity.name, "second")
        wait_for(lambda: len(server.granted) == 2, "the default token's renewal")
        gate.open()
        old = caller.receive().token
    assert scoped(proxy, "a").token != old


def test_no_token_is_logged_when_an_error_repeats_it(sidecar, server, identity):
    proxy = sidecar(LOG_LEVEL="debug").ready()
    held = [proxy.mint().token, scoped(proxy, "read").token]
    server.behaviour = answer(400, {"error": "invalid_grant",
                                    "error_description": f"bad {IDENTITY[3:]} after {held[0]} and {held[1]}"})
    said = scoped(proxy, "write").text + proxy.stop().stderr
    assert "bad [hidden] after [hidden] and [hidden]" in said
    assert not [secret for secret in [PASSWORD, *held] if secret in said]


# Narrowing

def test_a_caller_stays_within_the_settings(sidecar, server):
    proxy = sidecar(TOKEN_SCOPES="read,write", TOKEN_AUDIENCE="a,b").ready()
    for body in {"scopes": ["admin"]}, {"scopes": ["read admin"]}, {"audiences": ["c"]}, {"ttl": 60}:
        assert proxy.mint(body).refusal[0] in (400, 403)
    assert scoped(proxy, "write", "read").token == server.tokens[0]
    assert len(server.calls) == 1
    assert proxy.mint({"scopes": ["read"], "audiences": ["b"]}).token == server.tokens[1]
    assert form_of(server.calls[1]) == {**EXCHANGE, "scope": ["read"], "audience": ["b"]}


def test_what_the_parameters_fix_cannot_be_narrowed(sidecar, server):
    proxy = sidecar(OAUTH_PARAMS="scope=read+write&resource=urn:a&resource=urn:b").ready()
    for body in {"scopes": ["read"]}, {"audiences": ["urn:a"]}, {"audiences": ["urn:c"]}:
        assert "OAUTH_PARAMS" in proxy.mint(body).json["error_description"]
    assert scoped(proxy, "write", "read").token == server.tokens[0]
    assert len(server.calls) == 1


def test_the_audit_line_names_what_the_parameters_ask_for(sidecar, server):
    proxy = sidecar(OAUTH_PARAMS="scope=write&audience=b", TOKEN_SCOPES="read", TOKEN_AUDIENCE="a").ready()
    assert proxy.mint().token and len(proxy.logs(msg="doubtful setting")) == 2
    assert form_of(server.calls[0]) == {**EXCHANGE, "scope": ["write"], "audience": ["b"]}
    assert proxy.wait_log(msg="token issued", scopes=["write"], audiences=["b"])


def test_a_parameter_of_any_name_may_be_a_secret(sidecar, server):
    server.behaviour = answer(400, {"error": "invalid_request", "error_description": "bad key k-1234567890"})
    proxy = sidecar(OAUTH_PARAMS="api_key=k-1234567890")
    assert "bad key [hidden]" in proxy.wait_retries("signer")[0]["error"]


@pytest.mark.parametrize("error", ["invalid_request", "invalid_grant", "invalid_client", "access_denied"])
def test_a_token_that_is_now_refused_is_no_longer_served(sidecar, server, identity, error):
    proxy = sidecar().ready()
    assert scoped(proxy, "read").token
    server.behaviour = answer(400, {"error": error})
    mount_secret(identity.parent, identity.name, "second")
    wait_for(lambda: scoped(proxy, "read").status != 200, "the refusal")


def test_requests_for_one_token_do_not_flood_a_failing_server(sidecar, server):
    proxy = sidecar().ready()
    server.behaviour, began = answer(503), time.monotonic()
    assert {scoped(proxy, "read").status for _ in range(100)} == {503}
    assert len(server.calls) <= 2 + time.monotonic() - began


# A fleet

@pytest.mark.slow
def test_200_sidecars_spread_their_renewals_and_recover_together(release_build, sidecar, server):
    life, retry_max, slack = 12, 2, 1
    server.changes = {"expires_in": life}
    server.behaviour = answer(503)
    fleet = [sidecar(OAUTH_CLIENT_ID=n, RETRY_INITIAL="1s", RETRY_MAX=f"{retry_max}s") for n in range(200)]

    def times():
        found = {}
        for at, form in list(server.granted):
            found.setdefault(form["client_id"][0], []).append(at)
        return list(found.values())

    wait_for(lambda: all(proxy.retries("signer") for proxy in fleet), "all to start")
    server.behaviour = server.grant
    wait_for(lambda: sum(len(each) > 1 for each in times()) == 200, "all to renew")
    server.behaviour = answer(503)
    pauses = sorted(each[1] - each[0] for each in times())
    assert 0.4 * life - slack < pauses[0] and pauses[-1] < 0.5 * life + slack
    assert pauses[180] - pauses[20] > 0.05 * life  # an even spread over a tenth of the life gives 0.08

    def failing(proxy):
        return proxy.logs(dependency="signer")[-1].get("next_delay")
    wait_for(lambda: all(map(failing, fleet)), "all to meet the outage")
    server.granted.clear()
    server.behaviour, back = server.grant, time.monotonic()
    wait_for(lambda: len(times()) == 200, "all to recover")
    recovery = max(each[0] for each in times()) - back
    print(f"renewed after {pauses[0]:.2f} to {pauses[-1]:.2f} s; all recovered in {recovery:.2f} s")
    assert recovery < retry_max + slack
    for proxy in fleet:
        proxy.ready().send_signal()
    for proxy in fleet:
        proxy.exits(0)
