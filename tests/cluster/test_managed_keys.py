"""Managed keys under steady traffic, through all that an operator does to a release."""

import json
import os
import time

import pytest

from harness.charts import with_released_defaults
from harness.crypto import new_key, pem
from harness.manual import printed
from harness.proxy import JWKS_ROUTE, key_id, verify
from kube import CHART, IMAGE, PROXIES, RELEASE, TOOLS, api_server_stopped, eventually, force_flags, keys_of
from steady import Traffic, replacing_the_pods

PERIOD = 30
OUTAGE = PERIOD * 3 // 5


def published(namespace):
    """The key set of each replica."""
    return [keys_of(namespace.curl(f"http://{pod['status']['podIP']}:8080{JWKS_ROUTE}"))
            for pod in namespace.pods()]


@pytest.mark.long
def test_no_token_fails_and_no_key_is_lost(turn_to_stop_the_api_server, namespace, cluster_to_itself):
    values = {"image": IMAGE, "managedKeys": {"rotation": f"{PERIOD}s"}, "token": {"ttl": f"{PERIOD}s"},
              "callers": {"rules": [{"serviceAccount": f"{namespace.name}/default", "scopes": ["read"]}]}}
    namespace.release("install", values, "--wait")
    traffic = Traffic(namespace, PERIOD / 3)

    values["logLevel"] = "info"
    with replacing_the_pods(namespace):
        namespace.release("upgrade", values, "--wait")
    # A new replica tells our own writes from a restore by the manager that the API server records.
    assert "emptied or restored" not in namespace.kubectl("logs", "--selector", PROXIES, "--tail=-1")

    # It empties the Secret, and the pods must fill it again.
    namespace.release("upgrade", values, *force_flags())
    namespace.wait_for_log("key store repaired", count=1)
    with replacing_the_pods(namespace):
        namespace.helm("rollback", RELEASE, "1", "--wait")

    eventually(lambda: len(traffic.signers()) >= 3, "two rotations")
    cluster_to_itself()
    used = traffic.signers()
    if "IN_CLUSTER" in os.environ:  # the API server of --kind or --k3d is not ours to stop
        # So that a rotation falls due in the middle of the outage.
        time.sleep((max(used.values()) - OUTAGE / 2 - time.time()) % PERIOD)
        used = traffic.signers()
        with api_server_stopped():
            time.sleep(OUTAGE)
    traffic.until(lambda each: each["kid"] not in used and each["earlier"], "another rotation")

    rounds, signers = traffic.rounds(), traffic.signers()
    print(f"{len(rounds)} tokens of {len(signers)} keys in {rounds[-1]['time'] - rounds[0]['time']:.0f} s, "
          f"none failed; the shortest lifetime was {min(each['lifetime'] for each in rounds)} s")
    assert namespace.restarts() == [0, 0]

    earlier = traffic.token()
    namespace.kubectl("delete", "pod/load", "--wait=false")
    with replacing_the_pods(namespace):
        namespace.helm("uninstall", RELEASE)
    namespace.release("install", values, "--wait")
    before = published(namespace)
    assert [verify(earlier, keys, namespace.url)["aud"] for keys in before] == [[RELEASE]] * 2

    namespace.follow(printed("kubernetes.md", "Managed keys")[0])
    revoked = {kid for keys in before for kid in keys}
    eventually(lambda: not any(revoked & keys.keys() for keys in published(namespace)), "the revocation")
    fresh = traffic.token()
    assert [verify(fresh, keys, namespace.url)["scopes"] for keys in published(namespace)] == [["read"]] * 2


@pytest.mark.long
def test_a_released_key_file_is_rotated_and_then_imported(namespace, values, signing_key, tmp_path):
    namespace.start_metadata()
    rule = {"claims": {"sub": f"system:serviceaccount:{namespace.name}:default"}, "scopes": ["read"]}
    namespace.release("install", {
        **values, "callers": {"kubernetes": {"enabled": True}, "rules": [rule]},
        "tests": {"image": TOOLS, "serviceAccountName": "default"},
    }, "--wait", chart=with_released_defaults(CHART, tmp_path))
    traffic = Traffic(namespace, 1)
    tokens = [traffic.token()]

    next_key = new_key()
    namespace.secret("signing-keys", {"keys.pem": pem(signing_key, next_key)})
    eventually(lambda: list(map(len, published(namespace))) == [2, 2], "both replicas to publish the key")
    traffic.until(lambda each: len(each["published"]) == 2, "the verifier to have the key")
    namespace.secret("signing-keys", {"keys.pem": pem(next_key, signing_key)})
    traffic.until(lambda each: each["kid"] != key_id(tokens[0]), "the new key to sign")
    tokens.append(eventually(lambda: key_id(token := traffic.token()) != key_id(tokens[0]) and token,
                             "a token of the new key"))

    with pytest.raises(AssertionError, match="add --reuse-values"):
        namespace.helm("upgrade", RELEASE, CHART, "--set", f"image.repository={IMAGE['repository']}")

    for step in printed("kubernetes.md", "From a key file to managed keys"):
        with replacing_the_pods(namespace):
            namespace.follow(step)
        for keys in published(namespace):
            assert len(keys) == 3
            assert [verify(token, keys, namespace.url)["scopes"] for token in tokens] == [["read"]] * 2
        traffic.until(lambda each: each["kid"] == key_id(tokens[1]), "the imported key to sign")

    assert "signing-keys" not in namespace.kubectl("get", "secrets,deployments", "--output=yaml")
    assert "service" not in json.loads(namespace.helm("get", "values", RELEASE, "--all", "--output=json"))
    assert "got a token" in namespace.helm("test", RELEASE, "--logs")
    print(f"{len(traffic.rounds())} tokens, none failed")
    assert namespace.restarts() == [0, 0]
