"""`meson install` and the `meson dist` archive give a binary that works away from the checkout."""

import shutil
import subprocess

import pytest

import harness.proxy
from harness.support import ROOT, require_program


def meson(*arguments):
    result = subprocess.run([require_program("meson"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
def test_release_archive_builds_installs_and_issues(tmp_path, monkeypatch, key_proxy):
    if not (ROOT / ".git").exists():
        pytest.skip("meson dist needs a git checkout")
    work, prefix = tmp_path / "work", tmp_path / "prefix"
    meson("setup", work / "checkout", ROOT)
    meson("dist", "-C", work / "checkout", "--no-tests", "--allow-dirty", "--formats=gztar")
    (archive,) = work.glob("checkout/meson-dist/*.tar.gz")
    shutil.unpack_archive(archive, work)
    source = work / archive.name.removesuffix(".tar.gz")
    meson("setup", work / "build", source, f"--prefix={prefix}", "--buildtype=plain")
    meson("install", "-C", work / "build")
    shutil.rmtree(work)

    schema = "trust-file.schema.json"
    installed = prefix / "share/token-issuer-proxy" / schema
    assert installed.read_text() == (ROOT / "schema" / schema).read_text()
    binary = prefix / "bin/token-issuer-proxy"
    assert f"ExecStart={binary}\n" in (prefix / "lib/systemd/system/token-issuer-proxy.service").read_text()
    monkeypatch.setattr(harness.proxy, "BINARY", binary)
    proxy = key_proxy().ready()
    assert proxy.process.args[0] == binary
    assert proxy.verify(proxy.mint().token)["scopes"] == ["admin"]
