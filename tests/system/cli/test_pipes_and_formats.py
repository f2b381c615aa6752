"""Commands read pipes, and `explain` reads what the proxy writes."""

import os
import signal
import socket
import subprocess
import threading

import pytest

from harness.oauth import TokenServer, form_of
from harness.proxy import BINARY, SANITIZER_OPTIONS
from harness.sidecar import run_token, settings_of
from harness.standin import answer
from harness.support import PATIENCE
from harness.trust import exchange, explain


def run(*arguments, **options):
    return subprocess.run([BINARY, *map(str, arguments)], env=SANITIZER_OPTIONS, capture_output=True,
                          text=True, timeout=PATIENCE, **options)


def fifo(path, contents=None):
    os.mkfifo(path)
    if contents is not None:
        threading.Thread(target=path.write_text, args=[contents], daemon=True).start()
    return path


@pytest.fixture
def server(own):
    return own(TokenServer()).up()


@pytest.fixture
def keyless(server):
    return "--oauth-token-url", server.token_url, "--retry-initial", "20ms", "--oauth-identity-file"


@pytest.mark.parametrize("kind", ["substitution", "fifo", "stdin", "socket"])
@pytest.mark.parametrize("command", ["token", "--once"])
def test_a_pipe_is_read_once_for_all_attempts(server, keyless, tmp_path, command, kind):
    server.script.append(answer(503))
    reader, writer = [end.detach() for end in socket.socketpair()] if kind == "socket" else os.pipe()
    os.write(writer, b"identity\n")
    os.close(writer)
    path = fifo(tmp_path / "fifo", "identity") if kind == "fifo" else "/dev/stdin"
    result = run(command, *keyless, f"/dev/fd/{reader}" if kind == "substitution" else path,
                 "--token-file", tmp_path / "token", stdin=reader, pass_fds=[reader])
    os.close(reader)
    assert result.returncode == 0, result.stderr
    assert [form_of(call)["subject_token"] for call in server.calls] == [["identity"]] * 2


def test_keys_and_trust_files_may_be_pipes(key_proxy, key_file, trust_file, idp, tmp_path):
    trust = trust_file.write([idp.entry()], [idp.rule()]).read_text()
    assert "the file is valid" in run("test", "/dev/stdin", input=trust).stdout
    key_proxy("check", SIGNING_KEY_FILE=fifo(tmp_path / "k", key_file.read_text()),
              TRUST_FILE=fifo(tmp_path / "t", trust)).exits(0)


def test_a_pipe_that_gives_nothing_ends_the_command(keyless, tmp_path):
    assert "the pipe is empty" in run("token", *keyless, "/dev/stdin", input="").stderr
    assert "in time" in run("token", *keyless, fifo(tmp_path / "f"), "--startup-timeout", "200ms").stderr


def test_a_signal_ends_the_wait_for_a_pipe(key_proxy, tmp_path):
    command = key_proxy("token", SIGNING_KEY_FILE=fifo(tmp_path / "key"))
    with open(os.open(tmp_path / "key", os.O_RDWR), "wb"):
        command.wait_until(lambda: "poll" in open(f"/proc/{command.process.pid}/wchan").read(), "the wait")
        command.send_signal(signal.SIGTERM)
        command.exits(-signal.SIGTERM)


def test_a_server_never_waits_for_a_pipe(launch, key_proxy, keyless, tmp_path):
    path = fifo(tmp_path / "fifo")
    assert "not a regular file" in key_proxy(SIGNING_KEY_FILE=path).exits(2).stderr
    proxy = launch(*keyless, path, LISTEN_ADDR="127.0.0.1:0")
    proxy.wait_log("not a regular file")
    assert proxy.probe("/healthz").status == 200


def test_explain_reads_every_format(key_proxy, trusting, idp):
    settings = settings_of(key_proxy)
    written = [run_token(settings, "--format", name).stdout for name in ("header", "json", "exec-credential")]
    written += [key_proxy().ready().mint().text, exchange(trusting(idp).ready(), idp.token()).text]
    for text in written:
        assert 'issuer "https://issuer.test"' in explain(text, **settings_of(trusting, idp))[1]
