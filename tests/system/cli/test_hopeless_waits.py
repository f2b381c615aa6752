"""A command that cannot get its token ends, and says what stood in the way."""

import os
import random
import subprocess

import pytest

from harness.oauth import TokenServer
from harness.proxy import BINARY, SANITIZER_OPTIONS
from harness.standin import answer, hang
from harness.support import PATIENCE, replace_file


def failure_of(*arguments, **options):
    """The last line of the log."""
    ended = subprocess.run([BINARY, *map(str, arguments)], env=SANITIZER_OPTIONS, capture_output=True,
                           text=True, timeout=PATIENCE, **options)
    assert ended.returncode == 1, ended.stderr
    return ended.stderr.splitlines()[-1]


@pytest.fixture
def server(own):
    return own(TokenServer()).up()


@pytest.fixture
def keyless(server, tmp_path):
    identity = replace_file(tmp_path / "id", "identity")
    return "--oauth-token-url", server.token_url, "--oauth-identity-file", identity


@pytest.fixture(params=["token", "--once"])
def command(request, tmp_path):
    return request.param, "--token-file", tmp_path / "token"


@pytest.mark.parametrize("given, words",
                         [("", "the pipe is empty"), (" \n", "is empty"), ("a\nb", "on one line"),
                          ('"a"', "in quotes"), ("y\n" * 20000, "larger than")],
                         ids=["empty", "blank", "two lines", "quoted", "too long"])
def test_an_identity_pipe_that_gave_no_token_ends_it(command, keyless, given, words):
    assert words in failure_of(*command, *keyless, "--oauth-identity-file", "/dev/stdin", input=given)


def test_a_pipe_that_is_never_closed_ends_it(command, keyless, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    said = failure_of(*command, *keyless, "--oauth-identity-file", tmp_path / "fifo",
                      "--startup-timeout", "200ms")
    assert "failed for good" in said and "closed in time" in said


def test_an_empty_secret_pipe_ends_it(command, keyless):
    said = failure_of(*command, *keyless, "--oauth-client-secret-file", "/dev/stdin", input="\n")
    assert "is empty" in said


def test_an_empty_vault_token_pipe_ends_it(command, server):
    said = failure_of(*command, "--dev", "--transit-key", "k", "--vault-addr", server.url,
                      "--vault-token-file", "/dev/stdin", input="")
    assert "the pipe is empty" in said


def test_the_timeout_names_the_server_without_its_query(command, keyless, server):
    server.behaviour = hang
    said = failure_of(*command, *keyless, "--oauth-token-url", server.token_url + "?key=hunter2",
                      "--startup-timeout", "200ms")
    assert f"{server.token_url} has not answered yet" in said and "hunter2" not in said


@pytest.mark.parametrize("body, words", [(random.Random(1).randbytes(5000), "not UTF-8 text"),
                                         ("denied here".encode("utf-16"), "not UTF-8 text"),
                                         ("denied here".encode("utf-16-be"), "not UTF-8 text"),
                                         ("Zugriff für Sie verweigert".encode("latin-1"), "Sie verweigert"),
                                         ("拒否".encode(), "拒否")],
                         ids=["binary", "UTF-16", "UTF-16 without a mark", "Latin-1", "UTF-8"])
def test_an_error_body_is_quoted_only_if_it_is_text(keyless, server, body, words):
    server.behaviour = answer(400, body)
    assert words in failure_of("token", *keyless)
