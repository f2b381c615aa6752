"""The laptop tutorial, the links of the manual, and the examples in --help."""

import contextlib
import re
import shlex

import pytest

from harness.limits import RELEASE_BINARY
from harness.manual import follow_tutorial
from harness.proxy import BINARY
from harness.sidecar import run_token
from harness.support import PATIENCE, ROOT, ReservedPort, replace_file

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.slow
@pytest.mark.skipif(not RELEASE_BINARY.exists(), reason="scripts/test makes the release build")
def test_the_laptop_tutorial(own, tmp_path):
    ports = {number: own(ReservedPort()).address for number in ("8070", "8080", "8181")}
    outputs = follow_tutorial("tutorial-laptop.md", ROOT, tmp_path, 10 * PATIENCE,
                              lambda text: re.sub(r"127\.0\.0\.1:(\d+)", lambda at: ports[at[1]], text))
    assert any("X-Auth-Subject: alice" in output for output in outputs)


@pytest.mark.slow
def test_the_steps_that_protect_a_service(own, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BINARY.parent), prepend=":")
    ports = {number: own(ReservedPort()).number for number in "8000 8070 8080 8181 8443 9000 9001".split()}
    follow_tutorial("services.md", tmp_path, tmp_path, 3 * PATIENCE,
                    lambda text: re.sub("|".join(ports), lambda at: str(ports[at[0]]), text), "On a laptop")


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_names_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES if page.name != "README.md" and page.name not in readme] == []


def test_each_command_has_its_own_help_with_an_example_that_it_accepts(launch, tmp_path):
    listed = launch("--help").exits(0).stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = dict(line.split(None, 1) for line in listed.splitlines())
    assert len(commands) == 7
    replace_file(tmp_path / "trust.json", "{}")
    for name, summary in commands.items():
        text = launch(name, "--help").exits(0).stdout
        assert text.startswith(f"Usage: token-issuer-proxy {name} ") and summary in text
        example = text.split("Example:\n")[1].split("\n\n")[0].replace("\\\n", "").split("<")[0]
        arguments = shlex.split(example.replace("127.0.0.1:8080", "127.0.0.1:0", 1))[1:]
        assert arguments[0] == name
        with contextlib.chdir(tmp_path):
            if name == "serve":
                assert launch(*arguments).ready().mint().token
            elif name == "token":  # launch would take the token for a leak
                assert run_token({}, *arguments[1:]).stdout.startswith("Authorization: Bearer ey")
            elif name == "probe":
                running = launch("--dev", LISTEN_ADDR="127.0.0.1:0").ready()
                launch(*arguments, PROBE_ADDR=running.url.removeprefix("http://")).exits(0)
            else:
                launch(*arguments).exits(1 if name == "explain" else 0)  # it is given no token


def test_help_is_a_command_too(launch):
    assert launch("help").exits(0).stdout == launch("--help").exits(0).stdout
    assert launch("help", "token").exits(0).stdout == launch("token", "--help").exits(0).stdout


def test_a_mistyped_command_is_the_only_error(launch):
    (error,) = launch("tokn").exits(2).logs(level="ERROR")
    assert "unknown flag, command or argument" in error["error"]


def test_with_no_signer_no_key_is_made(launch):
    said = launch().exits(2).stderr
    assert "no signer is set" in said and "signing key loaded" not in said
