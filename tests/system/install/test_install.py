"""Installed from the `meson dist` archive or from a git URL, the program works away from the checkout."""

import shutil
import subprocess

import pytest

import harness.proxy
from harness.services import CALLER, allow, service
from harness.support import ROOT, require_program


def run(program, *arguments):
    result = subprocess.run([require_program(program), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def unpack_release(work):
    run("meson", "setup", work / "checkout", ROOT)
    run("meson", "dist", "-C", work / "checkout", "--no-tests", "--allow-dirty", "--formats=gztar")
    (archive,) = work.glob("checkout/meson-dist/*.tar.gz")
    shutil.unpack_archive(archive, work)
    return work / archive.name.removesuffix(".tar.gz")


def clone(work):
    run("git", "clone", "--depth=1", ROOT.as_uri(), work / "clone")
    return work / "clone"


def assert_issues_and_guards(platform, application):
    issuer = platform.start(service(allow(CALLER, "GET /reports"))).issuer
    guard, token = platform.guard(application.url), platform.token()
    assert issuer.process.args[0] == guard.process.process.args[0] == harness.proxy.BINARY
    replies = guard.get("/reports"), guard.get("/admin", token), guard.get("/reports", token)
    assert [reply.status for reply in replies] == [401, 403, 200]
    assert [call.target for call in application.calls] == ["/reports"]


def assert_issues_an_admin_token(key_proxy):
    proxy = key_proxy().ready()
    assert proxy.verify(proxy.mint().token)["scopes"] == ["admin"]


def test_the_program_issues_and_guards(key_proxy, platform, application):
    """scripts/arm64 runs this one under emulation."""
    assert_issues_an_admin_token(key_proxy)
    assert_issues_and_guards(platform, application)


@pytest.mark.slow
@pytest.mark.parametrize("fetch", [unpack_release, clone])
def test_an_installed_program_issues_and_guards(tmp_path, monkeypatch, key_proxy, platform, application,
                                                fetch):
    if not (ROOT / ".git").exists():
        pytest.skip("this needs a git checkout")
    work, prefix = tmp_path / "work", tmp_path / "prefix"
    run("meson", "setup", work / "build", fetch(work), f"--prefix={prefix}", "--buildtype=plain")
    run("meson", "install", "-C", work / "build")
    shutil.rmtree(work)

    schema = "trust-file.schema.json"
    installed = prefix / "share/token-issuer-proxy" / schema
    assert installed.read_text() == (ROOT / "schema" / schema).read_text()
    binary = prefix / "bin/token-issuer-proxy"
    assert f"ExecStart={binary}\n" in (prefix / "lib/systemd/system/token-issuer-proxy.service").read_text()
    monkeypatch.setattr(harness.proxy, "BINARY", binary)
    assert_issues_an_admin_token(key_proxy)
    assert_issues_and_guards(platform, application)
