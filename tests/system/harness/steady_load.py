"""Callers who keep asking for tokens while a test does something to the signer."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .client import Reply
from .proxy import MINT
from .support import wait_for

PAUSE = 0.01


@dataclass
class Outcome:
    sent: float
    answered: float
    reply: Reply


class SteadyLoad:
    """A context in which each caller asks, waits for the answer, pauses and asks again."""

    def __init__(self, *proxies, callers=4):
        self.outcomes = []
        self._proxies = proxies * callers
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(len(self._proxies))

    def __enter__(self):
        self._callers = [self._pool.submit(self._keep_asking, proxy) for proxy in self._proxies]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        for caller in self._callers:
            caller.result()

    @property
    def failures(self):
        return [outcome for outcome in self.outcomes if outcome.reply.status != 200]

    @property
    def tokens(self):
        """Every token so far; it fails if any request did."""
        return [outcome.reply.token for outcome in self.outcomes]

    def wait_replies(self, count=20, status=200):
        """Waits for that many such replies to requests that are not sent yet."""
        now = time.monotonic()

        def seen():
            return sum(each.sent > now and each.reply.status == status for each in self.outcomes)

        wait_for(lambda: seen() >= count, f"{count} more replies with status {status}")

    def _keep_asking(self, proxy):
        with proxy.connect() as connection:
            while not self._stopping.wait(PAUSE):
                sent = time.monotonic()
                reply = connection.send(MINT).receive()
                self.outcomes.append(Outcome(sent, time.monotonic(), reply))
