"""`rotate --revoke` outlasts a store that is emptied or restored, whether or not a replica runs."""

import json
import signal
import time

import pytest

from harness.proxy import key_id
from harness.support import replace_file
from harness.wall_clock import WallClock

pytestmark = pytest.mark.slow


class FileStore:
    settings = {}

    def __init__(self, path):
        self.path = path

    def read(self):
        return self.path.read_text()

    def overwrite(self, text):
        replace_file(self.path, text)

    def lose_record(self):
        self.path.with_name(self.path.name + ".revoked").unlink(missing_ok=True)


class SecretStore:
    def __init__(self, api):
        api.created = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self.settings = {"KEY_STORE": "secret:keys", **api.settings}
        self.read, self.overwrite = lambda: api.text or "", api.overwrite
        self.lose_record = api.annotations.clear


@pytest.fixture(params=["file", "secret"])
def kept(request, store):
    return FileStore(store) if request.param == "file" else SecretStore(request.getfixturevalue("api"))


@pytest.fixture
def start(managed, kept):
    return lambda *arguments, **settings: managed(*arguments, **{"period": "6s", **kept.settings, **settings})


def filled(start, kept, **settings):
    """The store's text and its keys' ids, with no replica left running."""
    proxy = start(**settings).ready()
    leaked = set(proxy.published_keys())
    proxy.stop()
    return kept.read(), leaked


@pytest.mark.parametrize("undo", ["emptied", "restored"])
def test_it_revokes_again_if_the_store_is_undone_while_it_waits(start, kept, undo):
    backup, leaked = filled(start, kept)
    command = start("rotate", "--revoke")
    command.wait_until(lambda: kept.read() != backup, "the new keys")
    kept.overwrite(backup if undo == "restored" else "")
    kept.lose_record()
    said = command.exits(0).stderr
    assert "Revoking again" in said and "more for the replicas" in said
    assert json.loads(kept.read())["revoked_at"] and not [kid for kid in leaked if kid in kept.read()]


def test_it_fails_if_the_store_keeps_being_restored(start, kept):
    backup, _ = filled(start, kept)
    command = start("rotate", "--revoke")

    def restore():
        if kept.read() != backup:
            kept.overwrite(backup)
        return not command.running
    command.wait_until(restore, "the command to give up")
    assert "keeps being emptied or restored" in command.exits(1).stderr


@pytest.mark.parametrize("kept", ["secret"], indirect=True)
def test_its_wait_starts_again_when_a_replica_repairs_the_store_first(start, kept, api):
    backup, _ = filled(start, kept)
    wait, seen = 1.5, {}

    def restore_after(call):
        reply = api.apply(call)
        seen["written"] = api.text
        api.overwrite(backup)
        api.faults["PATCH"] = repair_before
        call.reply(*reply)

    def repair_before(call):
        time.sleep(wait)  # in which the replicas read the old keys
        api.overwrite(seen["written"])
        seen["repaired_at"] = time.monotonic()
        api.serve_secret(call)
    api.faults["PATCH"] = restore_after
    start("rotate", "--revoke").exits(0)
    assert api.text == seen["written"] and time.monotonic() - seen["repaired_at"] >= wait - 0.1


def test_the_replicas_have_followed_when_it_exits(start):
    proxy = start().ready()
    start("rotate", "--revoke").exits(0)
    assert proxy.logs(msg="all earlier keys are revoked")


def test_a_backup_restored_while_no_replica_runs_is_not_used(start, kept):
    backup, leaked = filled(start, kept)
    start("rotate", "--revoke").exits(0)
    kept.overwrite(backup)
    proxy = start().ready()
    assert not leaked & proxy.published_keys().keys() and not [kid for kid in leaked if kid in proxy.stderr]


def test_a_backup_that_a_wrong_clock_dated_is_not_used(start, kept, tmp_path):
    backup, leaked = filled(start, kept, **WallClock(tmp_path, 3600).settings)
    filled(start, kept)  # which corrects the dates
    start("rotate", "--revoke").exits(0)
    kept.overwrite(backup)
    assert not leaked & start().ready().published_keys().keys()


def test_an_import_does_not_bring_a_revoked_key_back(start, kept, key_file):
    _, leaked = filled(start, kept, KEY_IMPORT_FILE=key_file)
    start("rotate", "--revoke").exits(0)
    kept.overwrite("")
    assert not leaked & start(KEY_IMPORT_FILE=key_file).ready().published_keys().keys()


def test_a_replica_that_never_saw_the_new_keys_gives_up_the_old_ones(managed, store):
    proxy = managed().ready()
    backup, leaked = store.read_text(), key_id(proxy.mint().token)
    proxy.send_signal(signal.SIGSTOP)
    command = managed("rotate", "--revoke")
    command.wait_until(lambda: command.stdout + command.stderr, "the new keys")
    command.process.kill()
    command.process.wait()
    command.exits(command.process.returncode)
    replace_file(store, backup)
    proxy.send_signal(signal.SIGCONT)
    proxy.wait_until(lambda: leaked not in proxy.get("/.well-known/jwks.json").text, "the old key to go")
    assert key_id(proxy.ready().mint().token) != leaked


def test_it_outranks_a_revocation_by_a_clock_that_was_ahead(start, kept, tmp_path):
    filled(start, kept)
    start("rotate", "--revoke", **WallClock(tmp_path, 3600).settings).exits(0)
    proxy = start().ready()
    leaked = set(proxy.published_keys())
    kept.lose_record()
    kept.overwrite("")
    start("rotate", "--revoke").exits(0)
    assert not leaked & proxy.published_keys().keys()
