"""The delays that the retry lines announce."""

import re

import pytest

from harness.standin import answer

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def delay(line):
    parts = re.findall(r"([\d.]+)(ms|s|m|h)", line["next_delay"])
    return sum(float(number) * UNITS[unit] for number, unit in parts)


def assert_schedule(retries, schedule):
    for line, full in zip(retries, schedule):
        assert 0.8 * full - 0.002 <= delay(line) <= full + 1e-9, line


def test_delays_double_up_to_the_cap_less_jitter(key_proxy, metadata):
    metadata.down()
    retries = key_proxy(RETRY_INITIAL="20ms", RETRY_MAX="200ms").wait_retries("metadata", 9)
    assert_schedule(retries, [0.02, 0.04, 0.08, 0.16] + [0.2] * 5)
    assert len({delay(line) for line in retries[4:]}) > 1
    assert [line["attempt"] for line in retries[:9]] == list(range(1, 10))


def test_default_delays_start_at_one_second(key_proxy, metadata):
    metadata.down()
    assert_schedule(key_proxy(RETRY_INITIAL=None, RETRY_MAX=None).wait_retries("metadata", 2), [1, 2])


@pytest.mark.parametrize("retry_after, shortest, longest", [
    ("7", 7, 7),
    ("3600", 10, 10),
    ("Fri, 01 Jan 2100 00:00:00 GMT", 10, 10),
    ("0", 0.8, 1),
    ("soon", 0.8, 1),
    ("-5", 0.8, 1),
])
def test_retry_after_lengthens_the_delay_up_to_the_cap(key_proxy, metadata, retry_after, shortest, longest):
    metadata.behaviour = answer(503, headers={"Retry-After": retry_after})
    proxy = key_proxy(RETRY_INITIAL=None, RETRY_MAX=None)
    assert shortest - 0.05 <= delay(proxy.wait_log(dependency="metadata", attempt=1)) <= longest
