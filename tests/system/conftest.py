"""Fixtures. Each stops the processes that it started when the test ends; a sanitizer report fails that test.

Environment variables. A test that needs a program or directory whose variable is unset is skipped.

ASSAY                               the binary under test (default: build/assay)
LITECOIND                           the Litecoin node (default: Debian's)
BITCOIND, DOGECOIND, CPUMINER, ...  other nodes, miners and pools: docs/testing.md lists them
BCOIN                               a sha256d node, which make test installs
CHAIN_VECTORS                       a directory with a real Dash template and real Dogecoin blocks
TEST_DEVICE                         the OpenCL device that validates and mines real blocks (default: opencl:0)
TEST_TIMEOUT_SECONDS                the default timeout of every wait (default: 60)
"""

import contextlib
import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import nodes  # noqa: E402
from harness.assay import Assay  # noqa: E402
from harness.miner import Miner  # noqa: E402
from harness.mock_node import MockNode  # noqa: E402
from harness.opencl import FaultyDevices  # noqa: E402
from harness.process import ProcessManager  # noqa: E402
from harness.system_faults import SystemFaults  # noqa: E402


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def processes(tmp_path):
    """processes.start(argv) runs a program in the background until the test ends."""
    with contextlib.closing(ProcessManager(tmp_path)) as manager:
        yield manager


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """A temporary directory that all tests and all pytest-xdist workers of a run share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture
def assay(processes, tmp_path, shared_directory):
    """assay.run(...) runs a command to completion; assay.start_pool(node, ...) starts a pool."""
    with contextlib.closing(Assay(processes, tmp_path, shared_directory, guards_loop=True)) as program:
        yield program


@pytest.fixture
def start_node(cleanup, processes, shared_directory):
    """start_node(nodes.Litecoind, height=110) starts a node on its own copy of a regtest chain."""
    def start(node_class, height=nodes.SPENDABLE_HEIGHT, options=()):
        node = cleanup.enter_context(contextlib.closing(node_class(processes, options)))
        node.start_at_height(height, shared_directory)
        return node
    return start


@pytest.fixture
def litecoind(start_node):
    return start_node(nodes.Litecoind)


@pytest.fixture
def litecoind_mweb(start_node):
    return start_node(nodes.Litecoind, nodes.Litecoind.BIP34_HEIGHT)


@pytest.fixture
def bitcoind(start_node):
    return start_node(nodes.Bitcoind)


@pytest.fixture
def bcoin(start_node):
    return start_node(nodes.Bcoin, nodes.Bcoin.SEGWIT_HEIGHT + 2)


@pytest.fixture
def namecoind(start_node):
    return start_node(nodes.Namecoind)


@pytest.fixture
def globalboostd(start_node):
    return start_node(nodes.GlobalBoostd)


@pytest.fixture
def start_mock_node(cleanup):
    """start_mock_node(**options) starts a MockNode with those constructor options."""
    header_times = {}
    return lambda **options: cleanup.enter_context(contextlib.closing(MockNode(header_times=header_times, **options)))


@pytest.fixture
def mock_node(start_mock_node):
    """A mock Bitcoin node whose target is too low for any share to be a block."""
    return start_mock_node()


@pytest.fixture
def system_faults(tmp_path):
    return SystemFaults(tmp_path)


@pytest.fixture
def faulty_devices(tmp_path):
    return FaultyDevices(tmp_path)


@pytest.fixture
def connect_miner(cleanup):
    """connect_miner(pool, user) returns a Miner with its first job; with user=None, one that has sent nothing."""
    def open_connection(pool, user=None, password="x", listener_index=0, user_agent="test-miner/1", **options):
        options.setdefault("algorithm", pool.algorithm)
        miner = cleanup.enter_context(contextlib.closing(Miner(pool.listeners[listener_index], **options)))
        if user is not None:
            miner.log_in(user, password, user_agent)
        return miner
    return open_connection
