"""Freezes one of three Cassandra nodes, then kills one, and one of three Kafka brokers, under load.

It checks that service goes on and that no acknowledged paste is lost. `compose/stack drill` runs
it. No worker runs until the end, so each paste's only copies are those in Kafka.
"""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPException
from itertools import pairwise
from pathlib import Path

STACK_SCRIPT = Path(__file__).with_name("stack")
CLIENTS = 4
PASTES_A_PHASE = 300
PATIENCE_SECONDS = 300
PAUSE_SECONDS = 0.05
# A read that waits for the silent node takes half of Cassandra's read timeout, 5 s, or more.
STALL_SECONDS = 4
# Cassandra applies a new table's `speculative_retry` on a timer, whose period is that timeout.
SETTLE_SECONDS = 11

HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def request(url: str, body: bytes | None = None) -> bytes:
    with HTTP.open(url, body, timeout=60) as reply:
        return bytes(reply.read())


def upload(url: str, text: bytes) -> str:
    return request(url, text).decode().strip().rsplit("/", 1)[-1]


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"FAILED: waited {PATIENCE_SECONDS} s until {what}")
        time.sleep(PAUSE_SECONDS)


class Site:
    def __init__(self, program: str, stack: Path) -> None:
        self.stack = stack
        # Without memcached, a node that has just started can only read from the stores.
        self.command = [program, "--config", str(stack / "spillway.toml")]
        self.command += ["--set", "limits.enabled=false", "--set", "memcached.nodes="]

    def run(self, *arguments: str) -> str:
        command = [*self.command, *arguments]
        return subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS)

    def kill(self, node: str) -> None:
        subprocess.run([STACK_SCRIPT, "kill", self.stack, node], check=True)

    @contextmanager
    def frozen(self, node: str) -> Iterator[None]:
        """The node keeps its connections and answers nothing."""
        process = int((self.stack / node / "pid").read_text().split()[0])
        os.kill(process, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(process, signal.SIGCONT)

    @contextmanager
    def api(self) -> Iterator[str]:
        """A new node, as its URL."""
        command = [*self.command, "api", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as node:
            try:
                line = node.stdout.readline() if node.stdout else ""
                yield line.split()[-1] if line else sys.exit("FAILED: a node did not start")
            finally:
                node.terminate()


class Load:
    """Clients that upload pastes and read each one back, and never retry."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.acknowledged: dict[str, bytes] = {}
        self.served_at: list[float] = []
        self.failures: list[str] = []
        self.stop = threading.Event()

    def client(self, seed: int) -> None:
        chance = random.Random(seed)
        while not self.stop.wait(PAUSE_SECONDS):
            text = chance.randbytes(chance.randint(1, 20_000))
            try:
                key = upload(self.url, text)
                self.acknowledged[key] = text
                if request(f"{self.url}/raw/{key}") != text:
                    sys.exit(f"FAILED: {key} read back changed")
                self.served_at.append(time.monotonic())
            except (OSError, HTTPException) as error:
                self.failures.append(str(error))

    def phase(self, name: str) -> None:
        began, served, failed = time.monotonic(), len(self.served_at), len(self.failures)
        wait_until(name, lambda: len(self.served_at) >= served + PASTES_A_PHASE)
        gap = max(b - a for a, b in pairwise([began, *self.served_at[served:]]))
        failures = self.failures[failed:]
        print(
            f"{name}: {PASTES_A_PHASE} pastes in {time.monotonic() - began:.0f} s,",
            f"longest gap {gap:.1f} s, {len(failures)} failed requests",
            *sorted(set(failures)),
            flush=True,
        )


def read_beside_a_silent_node(site: Site) -> dict[str, bytes]:
    """Neither the driver nor the nodes that still answer may wait for it."""
    texts = [f"paste {number}".encode() for number in range(PASTES_A_PHASE)]
    with site.api() as url:
        keys = [upload(url, text) for text in texts]
    time.sleep(SETTLE_SECONDS)
    with site.api() as url, ThreadPoolExecutor(CLIENTS) as threads:

        def seconds_to_read(key: str, text: bytes) -> float:
            began = time.monotonic()
            if request(f"{url}/raw/{key}") != text:
                sys.exit(f"FAILED: {key} read back changed")
            return time.monotonic() - began

        # The first read opens the node's connections.
        seconds_to_read(keys[0], texts[0])
        with site.frozen("cassandra-2"):
            slowest = max(threads.map(seconds_to_read, keys, texts))
    print(f"a Cassandra node silent: {len(keys)} cold reads, slowest {slowest:.1f} s", flush=True)
    if slowest > STALL_SECONDS:
        sys.exit("FAILED: a read waited for the silent node")
    return dict(zip(keys, texts, strict=True))


def kill_under_load(site: Site) -> dict[str, bytes]:
    with site.api() as url, ThreadPoolExecutor(CLIENTS) as threads:
        load = Load(url)
        clients = [threads.submit(load.client, seed) for seed in range(CLIENTS)]
        try:
            load.phase("all nodes up")
            # The first of each is also the first that the settings name.
            site.kill("kafka-1")
            site.kill("cassandra-1")
            load.phase("one broker and one Cassandra node killed")
            load.phase("still without them")
        finally:
            load.stop.set()
        for client in clients:
            client.result()
    return load.acknowledged


def read_back(site: Site, pastes: dict[str, bytes], source: str) -> None:
    with site.api() as url, ThreadPoolExecutor(CLIENTS) as threads:
        texts = threads.map(lambda key: request(f"{url}/raw/{key}"), pastes)
        if list(texts) != list(pastes.values()):
            sys.exit(f"FAILED: pastes read back changed from {source}")
    print(f"a new node read all {len(pastes)} acknowledged pastes from {source}", flush=True)


def main(program: str, stack: str) -> None:
    site = Site(program, Path(stack))
    site.run("init")
    pastes = read_beside_a_silent_node(site) | kill_under_load(site)
    read_back(site, pastes, "Kafka")
    site.run("maintain")
    read_back(site, pastes, "S3")

    query = "SELECT count(*) AS total, count(DISTINCT paste_id) AS different FROM pastes"
    [rows] = json.loads(site.run("sql", query, "--format", "json"))
    # An upload that got no reply may still exist.
    if not rows["total"] == rows["different"] >= len(pastes):
        sys.exit(f"FAILED: for {len(pastes)} pastes the lake holds {rows}")
    print(f"the lake holds {rows['total']} pastes, each once")


if __name__ == "__main__":
    main(*sys.argv[1:])
