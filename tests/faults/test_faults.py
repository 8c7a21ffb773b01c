"""Whatever fails, the topics and rows end as an undisturbed offline run has them.

`make test` runs a short version; `make faults` runs it whole, with the product's own timeouts.
"""

import contextlib
import logging
import signal
import subprocess
import time

import pytest
from aiokafka.client import CoordinationType
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from stream.kafka.broker import Broker
from stream.kafka.topics import Topics, prepare
from stream.state.group import SESSION_TIMEOUT_S
from tests.faults.world import World, traffic
from tests.kit import tokens
from tests.kit.kafka import App, eventually, local_cluster
from tests.kit.proxy import Proxy
from tests.kit.saboteur import STEPS

log = logging.getLogger(__name__)


def kill_at_random(world, full):
    for _ in range(6 if full else 1):
        world.burst(0.1)
        world.pause(0.3)
        world.chance.choice(world.alive()).stop(signal.SIGKILL)
        world.settle()


def kill_between_steps(world, full):
    assert world.alive()[0].stop() == 0
    for step in STEPS if full else ("scores", "before_commit", "after_commit"):
        doomed = world.hire(kill_at=step, count=world.chance.randint(1, 3))
        assert doomed.wait(150) == -signal.SIGKILL


def scale_under_backlog(world, full, **sabotage):
    for worker in world.alive():
        assert worker.stop() == 0
    world.burst(0.6)
    # Slowed, so that the backlog outlasts both rebalances.
    slow = {"slow_scores": 0.4 if full else 2} | sabotage
    world.hire(**slow).ready()
    second = world.hire(**slow).ready()
    eventually(lambda: second.metric("stopout_events_total"))
    assert second.stop() == 0


def slow_offset_lookups(world, full):
    scale_under_backlog(world, full, slow_offsets=0.3)


def broker_restart(world, _):
    world.cluster.stop(0)
    world.cluster.start(0)
    world.scoring_resumes()


def broker_outage(world, _):
    world.cluster.stop(0, signal.SIGKILL)
    time.sleep(35)
    assert [worker.get("/healthz")[0] for worker in world.alive()] == [503, 503]
    world.cluster.start(0)
    world.scoring_resumes()


def freeze(world, full):
    for step in ("scores", "before_rows", "before_commit") if full else ("before_rows",):
        owner, *others = world.alive()
        for other in others:
            assert other.stop() == 0
        frozen = world.hire(freeze_at=step, count=2)
        eventually(lambda frozen=frozen: is_stopped(frozen))
        eventually(lambda owner=owner: len(owner.samples("stopout_lag")) == 4, what="the takeover")
        world.burst(0.1)
        time.sleep(3)
        frozen.signal(signal.SIGCONT)
        assert frozen.wait() == 1
        assert "taken over" in frozen.log
        assert owner.stop() == 0
        world.settle()


def is_stopped(worker):
    state = subprocess.run(
        ["ps", "-o", "state=", "-p", str(worker.process.pid)], capture_output=True, text=True
    )
    return state.stdout.startswith("T")


def failed_produce(world, full):
    for kind in ("scores", "outcomes", "changelog") if full else ("scores",):
        workers = world.alive()
        world.app.configure(kind, max_message_bytes=80)
        assert [worker.wait() for worker in workers] == [1, 1]
        assert world.app.topic(kind) in workers[0].log + workers[1].log
        world.app.configure(kind, max_message_bytes=1_048_588)
        world.settle()


def one_broker_of_three(world, _):
    for kind in ("events", "scores", "risk", "outcomes", "rejected", "changelog"):
        topic = world.app.admin.list_topics(timeout=30).topics[world.app.topic(kind)]
        assert {len(partition.replicas) for partition in topic.partitions.values()} == {3}
    world.burst(0.3)
    node = world.chance.randrange(3)
    world.cluster.stop(node, signal.SIGKILL)
    leaders_leave(world, node)
    world.scoring_resumes()

    late, broker = App(world.cluster.address, None, None), Broker(world.cluster.address)
    broker.run(prepare(broker, Topics(late.name), 1))
    assert len(late.admin.list_topics(timeout=30).topics[late.topic("changelog")].partitions[0].replicas) == 3
    assert late.settings("changelog")["min.insync.replicas"] == "2"


def leaders_leave(world, node):
    """Wait until the cluster itself has recovered from the loss of a node."""
    others = [address for number, address in enumerate(world.cluster.address.split(",")) if number != node]

    def moved():
        with contextlib.suppress(KafkaException):
            found = AdminClient(world.app.client | {"bootstrap.servers": ",".join(others)}).list_topics(
                timeout=3
            )
            return not {node, -1} & {p.leader for t in found.topics.values() for p in t.partitions.values()}

    eventually(moved, 120, "the leaders to move")


def hang(world, node):
    world.cluster.send_signal(node, signal.SIGSTOP)
    leaders_leave(world, node)
    world.scoring_resumes()
    world.cluster.send_signal(node, signal.SIGCONT)
    world.pause(5)


def a_frozen_broker(world, _):
    topics = world.app.admin.list_topics(timeout=30).topics
    hang(world, topics[world.app.topic("scores")].partitions[0].leader)


def a_frozen_transaction_coordinator(world, _):
    broker, name = Broker(world.cluster.address), f"{world.app.topic('changelog')}-0"

    async def coordinator():
        async with broker.producer() as producer:
            return await producer.client.coordinator_lookup(CoordinationType.TRANSACTION, name)

    hang(world, broker.run(coordinator()))


def a_network_that_drops_one_direction(world, _):
    for direction in ("responses", "requests"):
        world.proxy.dropping = direction
        time.sleep(20)
        world.proxy.dropping = None
        world.scoring_resumes()
        world.settle()


def a_token_that_expires(world, _):
    workers, granted = world.alive(), len(world.tokens.granted)
    eventually(lambda: len(world.tokens.granted) >= granted + 6, what="three renewals each")
    assert world.alive() == workers
    world.tokens.down = True
    eventually(lambda: min(worker.metric("stopout_stalled_seconds") for worker in world.alive()) > 12)
    world.tokens.down = False
    world.scoring_resumes()


THREE_BROKERS = [a_frozen_broker, a_frozen_transaction_coordinator, one_broker_of_three]
ONE_BROKER = [broker_outage, broker_restart, a_network_that_drops_one_direction, a_token_that_expires]
ANY_BROKER = [
    kill_between_steps,
    kill_at_random,
    freeze,
    failed_produce,
    scale_under_backlog,
    slow_offset_lookups,
]
SHORT = [kill_between_steps, freeze]


def pytest_generate_tests(metafunc):
    whole = [[fault] for fault in THREE_BROKERS + ONE_BROKER + ANY_BROKER]
    runs = whole if metafunc.config.getoption("--full") else [SHORT]
    metafunc.parametrize("faults", runs, ids=lambda faults: "short" if faults[1:] else faults[0].__name__)


@pytest.fixture
def world(faults, request, model, tmp_path):
    full, seed = request.config.getoption("--full"), request.config.getoption("--fault-seed")
    with contextlib.ExitStack() as stack:
        cluster, proxy, server = (
            None,
            stack.enter_context(Proxy()),
            stack.enter_context(tokens.TokenServer(10)),
        )
        if faults[0] in THREE_BROKERS:
            cluster = stack.enter_context(local_cluster(nodes=3))
        elif faults[0] in ONE_BROKER:
            listeners = {"FAR": "PLAINTEXT", "TOKEN": "SASL_PLAINTEXT"}
            options = {"listeners": listeners, "advertised": {"FAR": proxy.port}}
            cluster = stack.enter_context(local_cluster(tokens.listener_settings("TOKEN"), **options))
            proxy.target = cluster.ports["FAR"]
        app = App(cluster.address if cluster else request.getfixturevalue("broker"), model, tmp_path)
        app.forks = not full  # the time to resume must include a real start
        stack.callback(app.close)
        if a_network_that_drops_one_direction in faults:
            app.flags += ["--broker", proxy.address]
        if a_token_that_expires in faults:
            app.flags += ["--broker", f"127.0.0.1:{cluster.ports['TOKEN']}", *server.flags]
            app.env = server.env
        made = World(
            app, cluster, traffic(60_000 if full else 20_000, seed), seed, SESSION_TIMEOUT_S if full else 4
        )
        made.proxy, made.tokens = proxy, server
        yield made


@pytest.mark.timeout(900)
def test_nothing_is_lost_or_counted_twice(faults, world, request):
    world.begin()
    for fault in faults:
        world.settle()
        fault(world, request.config.getoption("--full"))
    assert world.sent < len(world.events), "the faults must strike under traffic"
    world.finish()
    verdict = world.verdict()
    log.warning("%s: %s", request.node.callspec.id, verdict)
    wrong = "lost", "extra", "different", "repeated alerts and outcomes", "never cleared"
    assert {name: verdict[name] for name in wrong} == dict.fromkeys(wrong, 0)
