#!/usr/bin/env python3
"""Real Apache Kafka on loopback, without Docker. Needs Java 25 or newer, and Maven to fetch the jars.

    python3 deploy/kafka/local.py [PORT]

It runs until interrupted, and then deletes its data. The tests and benchmarks use its `Cluster`.
"""

import base64
import contextlib
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

POM = Path(__file__).with_name("pom.xml")
# The tests need these, so as not to wait long for a takeover or for compaction.
QUICK_BROKER = {"group.min.session.timeout.ms": "1000", "log.cleaner.backoff.ms": "500"}


def why_unavailable() -> str | None:
    needed = ["java"] if _jars().is_dir() else ["java", "mvn"]
    missing = [program for program in needed if not shutil.which(program)]
    return f"Apache Kafka needs {' and '.join(missing)} on the PATH" if missing else None


def _jars() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "stopout" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"


def java(main_class: str, *arguments: str, options: Sequence[str] = ()) -> list[str]:
    """The command that runs one of Kafka's programs. The first use fetches the jars."""
    jars = _jars()
    if not jars.is_dir():
        jars.parent.mkdir(parents=True, exist_ok=True)
        fetched = Path(tempfile.mkdtemp(dir=jars.parent))
        fetch = ["mvn", "-q", "-B", "-f", str(POM), "dependency:copy-dependencies"]
        subprocess.run([*fetch, f"-DoutputDirectory={fetched}"], check=True)
        with contextlib.suppress(OSError):  # another process was quicker
            fetched.rename(jars)
    logging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", "-Xmx1g", *options, logging, "-cp", str(jars / "*"), main_class, *arguments]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Cluster:
    """KRaft nodes that are each a broker and a controller.

    `listeners` adds listeners by name and security protocol; `ports` then has the first node's.
    `advertised` gives listeners of a single node another port to announce, as behind a proxy.
    """

    def __init__(
        self,
        nodes: int = 1,
        port: int | None = None,
        listeners: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
        java_options: Sequence[str] = (),
        advertised: Mapping[str, int] | None = None,
    ) -> None:
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._ports = [{name: free_port() for name in self._protocols} for _ in range(nodes)]
        self.ports = self._ports[0]
        self.ports["PLAINTEXT"] = port or self.ports["PLAINTEXT"]
        self.address = ",".join(f"127.0.0.1:{ports['PLAINTEXT']}" for ports in self._ports)
        self._settings, self._format_arguments = settings or {}, format_arguments
        self._java_options, self._advertised = java_options, dict(advertised or {})
        self._running: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self._folder = Path(tempfile.mkdtemp(prefix="stopout-kafka-"))
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        try:
            for node in range(len(self._ports)):
                self._format(node, cluster_id)
            self.start(*range(len(self._ports)))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in list(self._running):
            self.stop(node, signal.SIGKILL)
        shutil.rmtree(self._folder)

    def start(self, *nodes: int) -> None:
        for node in nodes:
            with self._config(node).with_suffix(".log").open("ab") as log:
                command = java("kafka.Kafka", str(self._config(node)), options=self._java_options)
                self._running[node] = subprocess.Popen(command, stdout=log, stderr=log)
        for node in nodes:
            self._wait_for(node)

    def stop(self, node: int, how: signal.Signals = signal.SIGTERM) -> None:
        process = self._running.pop(node)
        process.send_signal(how)
        process.wait()

    def send_signal(self, node: int, how: signal.Signals) -> None:
        self._running[node].send_signal(how)

    def _format(self, node: int, cluster_id: str) -> None:
        properties = self.properties(node) | {"log.dirs": self._folder / str(node)}
        self._config(node).write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        flags = f"--cluster-id={cluster_id}", f"--config={self._config(node)}", *self._format_arguments
        subprocess.run(
            java("kafka.tools.StorageTool", "format", *flags), check=True, stdout=subprocess.DEVNULL
        )

    def _wait_for(self, node: int) -> None:
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline and self._running[node].poll() is None:
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", self._ports[node]["PLAINTEXT"]), 1),
            ):
                return
            time.sleep(0.2)
        raise RuntimeError(
            f"Kafka did not start:\n{self._config(node).with_suffix('.log').read_text()[-4000:]}"
        )

    def _config(self, node: int) -> Path:
        return self._folder / f"{node}.properties"

    def properties(self, node: int) -> dict[str, object]:
        copies = min(len(self._ports), 3)
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self._ports[node].items())
        announced = self._ports[node] | self._advertised
        voters = ",".join(f"{n}@127.0.0.1:{ports['CONTROLLER']}" for n, ports in enumerate(self._ports))
        return {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": voters,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": listeners,
            "advertised.listeners": ",".join(
                f"{name}://127.0.0.1:{port}" for name, port in announced.items()
            ),
            "listener.security.protocol.map": ",".join(f"{k}:{v}" for k, v in self._protocols.items()),
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 3,
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.num.partitions": 3,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": min(copies, 2),
            **self._settings,
        }


if __name__ == "__main__":
    if problem := why_unavailable():
        sys.exit(problem)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        Cluster(port=int(sys.argv[1]) if sys.argv[1:] else 9092, settings=QUICK_BROKER) as cluster,
    ):
        print(f"Apache Kafka listens on {cluster.address}. Press Ctrl-C to stop it.", flush=True)
        signal.pause()
