"""A clock that is far off for a moment neither stalls the rotation nor drops a key early."""

import json
import time
from datetime import datetime

import pytest

from harness.proxy import key_id
from harness.wall_clock import HOUR, WallClock

YEAR = 365 * 24 * HOUR


def due_in(store):
    due = json.loads(store.read_text())["current"]["signs_until"]
    return datetime.strptime(due, "%Y-%m-%dT%H:%M:%S%z").timestamp() - time.time()


def wait_on_schedule(proxy, store):
    proxy.wait_until(lambda: proxy.get("/.well-known/jwks.json") and 0 < due_in(store) <= HOUR, "true dates")


@pytest.fixture
def previous_key(managed, store, tmp_path):
    """The id of a key that stopped signing half an hour ago."""
    clock = WallClock(tmp_path, -90 * 60, "earlier")
    first = managed(**clock.settings).ready()
    kid = key_id(first.mint().token)
    first.stop()
    clock.set(-30 * 60)
    second = managed(**clock.settings).ready()
    second.wait_until(lambda: key_id(second.mint().token) != kid, "a rotation")
    second.stop()
    return kid


@pytest.mark.slow
@pytest.mark.parametrize("error", [YEAR, -YEAR], ids=["ahead", "behind"])
def test_in_a_replica(managed, store, tmp_path, previous_key, error):
    clock = WallClock(tmp_path)
    proxy = managed(**clock.settings).ready()
    token, before = proxy.mint().token, store.read_text()
    clock.set(error)
    proxy.wait_until(lambda: proxy.get("/.well-known/jwks.json") and store.read_text() != before, "a write")
    clock.set(0)
    wait_on_schedule(proxy, store)
    assert previous_key in proxy.ready().published_keys() and proxy.verify(token)
    assert proxy.verify(proxy.mint().token)


def test_in_a_process_that_has_ended(managed, store, tmp_path, previous_key):
    managed(**WallClock(tmp_path, YEAR).settings).ready().stop()
    proxy = managed().ready()
    assert previous_key in proxy.published_keys()
    wait_on_schedule(proxy, store)


@pytest.mark.slow
@pytest.mark.parametrize("error", [YEAR, -YEAR], ids=["ahead", "behind"])
def test_in_the_rotate_command(managed, store, tmp_path, error):
    proxy = managed(period="3s").ready()
    leaked = set(proxy.published_keys())
    managed("rotate", "--revoke", period="3s", **WallClock(tmp_path, error).settings).exits(0)
    proxy.wait_log(msg="all earlier keys are revoked")
    signers = set()

    def rotates():
        if proxy.probe().status == 200:
            signers.add(json.loads(store.read_text())["current"]["kid"])
        return len(signers) == 2 and 0 < due_in(store) <= 3
    proxy.wait_until(rotates, "a rotation")
    assert not leaked & proxy.published_keys().keys()
