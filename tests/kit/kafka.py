"""Real brokers and real workers for tests. The client is librdkafka, which the worker does not use."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import wait
from contextlib import contextmanager

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)
from prometheus_client.parser import text_string_to_metric_families

from deploy.kafka.local import QUICK_BROKER, Cluster, why_unavailable
from tests.kit.forked import Forked

STOPOUT = [sys.executable, "-m", "stopout"]
SABOTEUR = [sys.executable, "-m", "tests.kit.saboteur"]

# A test's broker lives too briefly for Java's optimising compiler to pay for itself.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")


def unavailable(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


@contextmanager
def local_cluster(settings=None, **options):
    if why := why_unavailable():
        unavailable(why)
    with Cluster(settings=QUICK_BROKER | (settings or {}), **options) as cluster:
        yield cluster


def kafka_container():
    """Return Apache Kafka's own image, not yet started, and the address that it will have."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    plan = Cluster(settings=QUICK_BROKER)
    port = plan.ports["PLAINTEXT"]
    settings = plan.properties(0) | {
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://:{plan.ports['CONTROLLER']}",
        "advertised.listeners": f"PLAINTEXT://{plan.address}",
    }
    container = DockerContainer("apache/kafka:4.4.0").with_bind_ports(port, port)
    for name, value in settings.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", str(value))
    return container.waiting_for(LogMessageWaitStrategy("Kafka Server started")), plan.address


def eventually(check, seconds=90, what=None):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"still waiting for {what or check}"
        time.sleep(0.1)
    return found


class Process:
    def __init__(self, command, log, env=None, fork=False):
        self._log, self._out = log, log.with_suffix(".out")
        with log.open("wb") as err, self._out.open("wb") as out:
            # An import may read any variable but Stopout's own.
            if fork and all(name.startswith("STOPOUT_") for name in env or ()):
                self.process = Forked(command, self._out, log, os.environ | (env or {}))
            else:
                self.process = subprocess.Popen(command, stdout=out, stderr=err, env=os.environ | (env or {}))

    @property
    def log(self):
        return self._log.read_text()

    @property
    def out(self):
        return self._out.read_text()

    @property
    def alive(self):
        return self.process.poll() is None

    def wait(self, seconds=90):
        return self.process.wait(seconds)

    def stop(self, how=signal.SIGTERM):
        self.signal(how)
        return self.wait()

    def signal(self, number):
        self.process.send_signal(number)

    def get(self, path):
        address = eventually(lambda: re.search(r"http://[\d.:]+", self.log) or not self.alive)
        assert self.alive, self.log
        try:
            with urllib.request.urlopen(address[0] + path, timeout=20) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def ready(self):
        eventually(lambda: self.get("/readyz")[0] == 200, what="readiness")
        return self

    def samples(self, name):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples if sample.name == name]

    def metric(self, name, **labels):
        return sum(sample.value for sample in self.samples(name) if labels.items() <= sample.labels.items())


class App:
    """One app's topics on a broker, with the processes that a test starts for it."""

    def __init__(self, broker, model, folder):
        self.broker, self.model, self.folder = broker, model, folder
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.flags = ["--broker", broker, "--app", self.name]
        self.client = {"bootstrap.servers": broker, "log_level": 0}
        self.admin = AdminClient(self.client)
        self.processes, self.env, self.forks = [], {}, True

    def close(self):
        for each in self.processes:
            each.stop(signal.SIGKILL)
            print(each.log[-3000:])

    def delete_topics(self):
        """Clients ask a broker about all its topics, so those of ended tests would slow the later ones."""
        if names := [
            name for name in self.admin.list_topics(timeout=60).topics if name.startswith(self.name)
        ]:
            wait(self.admin.delete_topics(names).values(), 60)

    def topic(self, kind):
        return f"{self.name}.{'learners-changelog' if kind == 'changelog' else kind}"

    def start(self, verb, *flags, sabotage=None, env=None):
        program = STOPOUT if sabotage is None else [*SABOTEUR, json.dumps(sabotage)]
        log = self.folder / f"{self.name}-{len(self.processes)}.log"
        command = [*program, verb, *self.flags, *map(str, flags)]
        self.processes.append(Process(command, log, self.env | (env or {}), self.forks))
        return self.processes[-1]

    def worker(self, *flags, **options):
        return self.start(
            "worker",
            "--model",
            self.model,
            "--http-port",
            0,
            "--partitions",
            4,
            "--holdout",
            0,
            *flags,
            **options,
        )

    def run(self, verb, *flags, status=0, **options):
        process = self.start(verb, *flags, **options)
        assert process.wait(200) == status, process.log
        assert "Traceback" not in process.log
        return process

    def create(self, kind, partitions=4, **config):
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        self.admin.create_topics([NewTopic(self.topic(kind), partitions, config=config)])[
            self.topic(kind)
        ].result()
        eventually(lambda: self.partitions(kind) == partitions)

    def delete(self, kind):
        self.admin.delete_topics([self.topic(kind)])[self.topic(kind)].result()
        eventually(lambda: not self.partitions(kind))

    def partitions(self, kind):
        found = self.admin.list_topics(timeout=60).topics.get(self.topic(kind))
        return len(found.partitions) if found else 0

    def settings(self, kind):
        (future,) = self.admin.describe_configs([ConfigResource("topic", self.topic(kind))]).values()
        return {name: entry.value for name, entry in future.result().items()}

    def configure(self, kind, **config):
        entries = [
            ConfigEntry(name.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in config.items()
        ]
        resource = ConfigResource("topic", self.topic(kind), incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def producer(self, **config):
        return Producer(
            self.client | {"enable.idempotence": True, "queue.buffering.max.messages": 0} | config
        )

    def send(self, events, kind="events", partition=-1, **config):
        """Events as dicts, or as a key, a value and perhaps a timestamp."""
        producer, failures = self.producer(**config), []
        for event in events:
            key, value, *stamp = (
                event if isinstance(event, tuple) else (str(event["learner_id"]), json.dumps(event))
            )
            report = {"on_delivery": lambda error, _: error and failures.append(error)}
            producer.produce(self.topic(kind), value, key, partition, timestamp=sum(stamp), **report)
        assert producer.flush(60) == 0
        assert not failures

    def records(self, kind):
        consumer = Consumer(
            self.client
            | {
                "group.id": "tests",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.wait.max.ms": 20,
            }
        )
        unfinished, found = set(range(self.partitions(kind))), []
        consumer.assign([TopicPartition(self.topic(kind), number, -2) for number in unfinished])
        while unfinished:
            for message in consumer.consume(10_000, 0.05):
                if not message.error():
                    found.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
        consumer.close()
        return found

    def read(self, kind):
        return [json.loads(record.value()) for record in self.records(kind)]

    def rows(self):
        latest = {(r.partition(), r.key()): r.value() for r in self.records("changelog") if r.key()}
        return {key: value for (_, key), value in latest.items() if value is not None}

    def lag(self):
        consumer = Consumer(self.client | {"group.id": self.name, "enable.auto.commit": False})
        sources = [
            TopicPartition(self.topic("events"), number) for number in range(self.partitions("events"))
        ]
        try:
            committed = consumer.committed(sources, timeout=60)
            return sum(consumer.get_watermark_offsets(p, timeout=60)[1] - max(p.offset, 0) for p in committed)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.NOT_COORDINATOR:  # which a new broker is, for a moment
                raise
            return None
        finally:
            consumer.close()

    def drain(self, seconds=120):
        eventually(lambda: self.lag() == 0, seconds, "the lag to reach 0")
