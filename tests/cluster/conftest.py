"""Fixtures for the tests that scripts/e2e runs on a real cluster."""

import contextlib
import fcntl
import os
import re
import shutil
import uuid
from pathlib import Path

import pytest

from harness.crypto import new_key, pem
from harness.support import ROOT

pytest.register_assert_rewrite("kube", "steady", "teams")
from kube import IMAGE, METADATA_URL, NAMESPACES, TOOLS, Namespace  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "long: mostly waits, so it starts first")


def pytest_collection_modifyitems(items):
    if "E2E_IMAGE_ARCHIVE" not in os.environ:
        pytest.exit("run these tests with scripts/e2e, so that they never touch your current cluster", 2)
    items.sort(key=lambda item: [not item.get_closest_marker(name) for name in ("xdist_group", "long")])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown":
        for namespace in item.stash.get(NAMESPACES, []):
            report.sections.append((f"stdout of namespace {namespace.name}", namespace.describe()))


@pytest.fixture
def turn_to_stop_the_api_server():
    """Ask for it first. A test that waits for the cluster must not meet another's outage meanwhile."""
    with open(os.environ["E2E_IMAGE_ARCHIVE"] + ".turn", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture
def cluster_to_itself():
    """Every test shares a lock. Calling this waits for the others, and keeps more from starting."""
    with open(os.environ["E2E_IMAGE_ARCHIVE"]) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield lambda: fcntl.flock(lock, fcntl.LOCK_EX)


@pytest.fixture
def new_namespace(request, cluster_to_itself):
    made = request.node.stash.setdefault(NAMESPACES, [])
    with contextlib.ExitStack() as stack:
        def make():
            made.append(stack.enter_context(contextlib.closing(Namespace(f"e2e-{uuid.uuid4().hex[:8]}"))))
            return made[-1]
        yield make


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def checkout(tmp_path):
    """There is no registry here, so the manual's commands run in a copy whose files name our images."""
    copy = tmp_path / "checkout"
    for folder in "charts", "examples":
        shutil.copytree(ROOT / folder, copy / folder)
    for file in [*copy.rglob("values.yaml"), *copy.glob("examples/**/*.yaml")]:
        text = re.sub(r"image: docker\.io/\S+", f"image: {TOOLS}", file.read_text())
        file.write_text(text.replace('tag: ""', f"tag: {IMAGE['tag']}"))
    return copy


@pytest.fixture
def previous():
    """The source of the previous release, whose image has the tag `previous`."""
    if "E2E_PREVIOUS" not in os.environ:
        pytest.skip("this checkout has no git history to build the previous release from")
    return Path(os.environ["E2E_PREVIOUS"])


@pytest.fixture
def signing_key(namespace):
    key = new_key()
    namespace.secret("signing-keys", {"keys.pem": pem(key)})
    return key


@pytest.fixture
def values(signing_key):
    """The least that installs the chart."""
    return {
        "image": IMAGE, "tests": {"image": TOOLS}, "metadata": {"url": METADATA_URL},
        "signer": {"key": {"secretName": "signing-keys"}}, "callers": {"allowAnonymous": True},
    }
