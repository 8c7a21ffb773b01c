import contextlib
import fcntl
import gc
import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from deploy.kafka.local import why_unavailable
from tests.kit.kafka import STOPOUT, App, kafka_container, local_cluster

# The AWS library would otherwise ask the network for the machine's role.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Verbs that run in a test's own process get the settings that the command makes for itself.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(50_000)
BROKERS = {"broker", "cluster", "secured", "world"}  # the fixtures that start one


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the whole fault suite")
    parser.addoption("--unit", action="store_true", help="run only quick tests that need no broker")
    parser.addoption("--fault-seed", type=int, default=1)


def pytest_configure(config):
    """The processes of a parallel run share one broker, one model, and the code that is compiled for it."""
    if config.getoption("numprocesses") and not config.getoption("--unit") and not why_unavailable():
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        folder = Path(os.environ.setdefault("TEST_FILES", stack.enter_context(TemporaryDirectory())))
        stack.enter_context(ThreadPoolExecutor()).submit(small_model, folder)
        os.environ["TEST_BROKER"] = stack.enter_context(any_broker())


def pytest_sessionstart():
    """A parallel run fills the cores, so each process gives Polars one thread. Commands keep all theirs."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("POLARS_MAX_THREADS", "1")
            import polars

            polars.thread_pool_size()


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    if config.getoption("--unit"):
        items[:] = filter(is_quick, items)
    # The files with the most slow tests go first, so that the quick ones fill the end.
    slow = Counter(item.path for item in items if not is_quick(item))
    items.sort(key=lambda item: -slow[item.path])


def is_quick(item):
    return not item.get_closest_marker("slow") and BROKERS.isdisjoint(item.fixturenames)


def pytest_collection_finish():
    gc.freeze()
    if "PYTEST_XDIST_WORKER" in os.environ and "TEST_FILES" in os.environ:
        small_model(Path(os.environ["TEST_FILES"]))  # or each process would compile the same code


def docker_answers():
    with contextlib.suppress(Exception):
        import docker

        return docker.from_env(timeout=3).ping()
    return False


@contextlib.contextmanager
def any_broker():
    """Yield the address of a real Apache Kafka: in a container where Docker runs, or else from jars.

    TEST_BROKER names one that is running already, as from `make kafka`, which spares each run its start.
    """
    if address := os.environ.get("TEST_BROKER"):
        yield address
    elif docker_answers():
        container, address = kafka_container()
        with container:
            yield address
    else:
        with local_cluster() as cluster:
            yield cluster.address


def made_once(path, *arguments):
    """Run a verb that writes a file, unless another process has done so."""
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            subprocess.run([*STOPOUT, *arguments, "-o", path], check=True, stdout=subprocess.DEVNULL)
    return path


def small_log(folder):
    return made_once(folder / "log.parquet", "simulate", "--learners", "150", "--seed", "1")


def small_model(folder):
    return made_once(folder / "model.stopout", "train", small_log(folder))


@pytest.fixture(scope="session")
def broker():
    with any_broker() as address:
        yield address


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """All of a run's processes share it, and so do all runs with the same TEST_FILES."""
    folder = tmp_path_factory.getbasetemp()
    return Path(
        os.environ.get("TEST_FILES", folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder)
    )


@pytest.fixture(scope="session")
def simulated(shared_folder):
    return small_log(shared_folder)


@pytest.fixture(scope="session")
def model(shared_folder):
    return small_model(shared_folder)


@pytest.fixture
def app(broker, model, tmp_path):
    made = App(broker, model, tmp_path)
    yield made
    made.close()
    made.delete_topics()
