"""A PPLNS pool on a real node, under light load, with one randomly chosen fault after another.

SOAK_SECONDS   the duration (default: 3600)
SOAK_SEED      selects the faults, their durations and the load (default: 1)
SOAK_FAULTS    a space-separated subset of the keys of FAULTS (default: all)

Progress goes to stderr. After a failure, the directory with the logs and the ledger is kept."""

import collections
import contextlib
import errno
import json
import math
import os
import pathlib
import random
import shutil
import signal
import sqlite3
import sys
import tempfile
import time

from harness import nodes
from harness.assay import Assay, make_listener
from harness.miner import ErrorCode, Miner, get_error_code
from harness.process import HOST, ProcessManager, reserve_port, wait_until
from harness.system_faults import SystemFaults

SHARE_INTERVAL_SECONDS = 0.05
MEAN_BLOCK_INTERVAL_SECONDS = 4
REPLY_TIMEOUT_SECONDS = 5
RECOVERY_TIMEOUT_SECONDS = 120
MEMBER_COUNT = 8
DIFFICULTIES = [3e-7, 1e-10]  # the window holds about 200 shares of the first; a share of the second earns dust
DAY_SECONDS = 86400


class Member:
    """A miner that reconnects when necessary. `weight` is its relative share rate."""

    def __init__(self, address, listener, weight):
        self.address, self.listener, self.weight = address, listener, weight
        self.miner = None

    def connect(self):
        if not self.miner:
            self.miner = Miner(self.listener, "scrypt")
            self.miner.socket.settimeout(REPLY_TIMEOUT_SECONDS)
            self.miner.subscribe()
            if self.miner.authorize(f"{self.address}.rig")["result"] is not True:
                raise ConnectionError("the login was refused")
            self.miner.wait_for_job()
        return self.miner

    def disconnect(self):
        if self.miner:
            self.miner.close()
        self.miner = None


class Soak:
    """The pool, its node and its members, and a record of every share that was sent."""

    def __init__(self, directory, stack, seed):
        self.directory = directory
        # The load has its own generator, because the number of shares depends on timing.
        self.fault_rng, self.load_rng = random.Random(seed), random.Random(f"load {seed}")
        self.processes = ProcessManager(directory)
        stack.callback(self.processes.kill_all)
        self.node = stack.enter_context(contextlib.closing(nodes.Litecoind(self.processes)))
        self.node.start_at_height(nodes.Litecoind.BIP34_HEIGHT, directory)
        self.assay = Assay(self.processes, directory, directory)
        self.faults = SystemFaults(directory)

        # The log passes through a pipe, which fills up while its reader is suspended.
        self.log_pipe_path = directory / "log-pipe"
        os.mkfifo(self.log_pipe_path)
        self.log_pipe = stack.enter_context(open(self.log_pipe_path, "r+b", buffering=0))
        self.log_reader = self.processes.start(["cat", self.log_pipe_path])

        ports, http_port = [reserve_port() for _ in DIFFICULTIES], reserve_port()
        self.pool = self.assay.create_pool(self.node, stratum=list(map(make_listener, DIFFICULTIES, ports)),
                                           http={"listen": f"{HOST}:{http_port}"},
                                           payout={"mode": "pplns", "fee_percent": 1, "coinbase_bytes": 400})
        self.pool.listeners, self.pool.url = [(HOST, port) for port in ports], f"http://{HOST}:{http_port}"
        self.members = [self.create_member(index) for index in range(MEMBER_COUNT)]
        stack.callback(self.disconnect_members)

        # Sets of headers in hex. `unanswered` shares may be stored or not; `damaged` ones were lost to a bit flip.
        self.acknowledged, self.rejected, self.unanswered, self.damaged = set(), set(), set(), set()
        self.solved_blocks = {}  # block id: its share
        self.stale_headers, self.solved_parents = set(), set()
        self.next_block_time, self.max_block_count = 0, math.inf
        self.faulted_call_count = 0

    def create_member(self, index):
        is_dust = index < 2
        address = self.node.create_address(self.load_rng.choice(["bech32", "legacy", "p2sh"]))
        return Member(address, self.pool.listeners[is_dust], 0.3 if is_dust else index)

    def disconnect_members(self):
        for member in self.members:
            member.disconnect()

    def get_status(self):
        """Return the pool's status, or None if it does not listen yet."""
        self.check_running()
        with contextlib.suppress(OSError):
            return self.pool.get_status()

    def check_running(self):
        assert self.pool.process.is_running, f"the pool exited with status {self.pool.process.popen.returncode}"

    def start_pool(self):
        self.disconnect_members()
        self.pool.write_settings()
        self.pool.process = self.assay.start("serve", "-c", self.pool.settings_path, env=self.faults.env,
                                             stderr=self.log_pipe)
        wait_until(self.get_status, "the pool to start")

    def stop_pool(self):
        status = self.pool.process.stop()
        assert status == 0, f"the exit status after SIGTERM is {status}"

    def send_share(self, miner, share):
        self.unanswered.add(share.header.hex())
        return miner.send_share(share)

    def submit_share(self, miner, share):
        code = get_error_code(miner.wait_for_reply(self.send_share(miner, share)))
        self.unanswered.remove(share.header.hex())
        (self.acknowledged if code is None else self.rejected).add(share.header.hex())
        if code == ErrorCode.STALE:
            self.stale_headers.add(share.header.hex())
        return code is None

    def mine_block(self, miner):
        """Solve at most one block on each parent: the pool submits only the first few."""
        self.next_block_time = time.monotonic() + self.load_rng.uniform(0.1, 1.9) * MEAN_BLOCK_INTERVAL_SECONDS
        if miner.job.prevhash not in self.solved_parents and len(self.solved_blocks) < self.max_block_count:
            self.solved_parents.add(miner.job.prevhash)
            share = miner.find_block()
            self.solved_blocks[share.block_id] = share
            self.submit_share(miner, share)

    def mine_share(self):
        """Submit one share, and a block if one is due. Return whether the share was acknowledged."""
        self.check_running()
        time.sleep(SHARE_INTERVAL_SECONDS)
        member = self.load_rng.choices(self.members, [member.weight for member in self.members])[0]
        try:
            miner = member.connect()
            miner.call("mining.ping")  # reads the jobs that have arrived
            is_acknowledged = self.submit_share(miner, miner.find_share())
            if time.monotonic() >= self.next_block_time:
                self.mine_block(miner)
            return is_acknowledged
        except OSError:
            member.disconnect()
            return False

    def mine(self, min_seconds=1, max_seconds=6):
        deadline = time.monotonic() + self.fault_rng.uniform(min_seconds, max_seconds)
        while time.monotonic() < deadline:
            self.mine_share()

    def has_recovered(self):
        is_acknowledged, status = self.mine_share(), self.get_status()
        assert status["ledger_scan"]["state"] != "behind", status["ledger_scan"]
        return is_acknowledged and not status["ledger_scan"]["balances_withheld"] and \
            status["work"]["height"] == self.node.height + 1

    def read_stored_headers(self, pool=None):
        headers = [line.split()[0] for line in (pool or self.pool).run("report", "shares").stdout.splitlines()]
        assert len(headers) == len(set(headers)), "a share is stored twice"
        return set(headers)

    def create_restored_pool(self, backup_path):
        pool = self.assay.create_pool(self.node, payout=self.pool.settings["payout"])
        pool.run("restore", backup_path)
        return pool


def kill_pool(soak):
    member = soak.members[-1]
    with contextlib.suppress(OSError):
        miner = member.connect()
        for share in [miner.find_share() for _ in range(5)]:
            soak.send_share(miner, share)
    soak.pool.kill()
    soak.node.generate_blocks(soak.fault_rng.randrange(3))
    soak.start_pool()


def restart_pool(soak):
    soak.stop_pool()
    soak.node.generate_blocks(soak.fault_rng.randrange(3))
    soak.start_pool()


def restart_node(soak):
    soak.node.stop()
    soak.mine()
    soak.node.start()


def suspend_node(soak):
    soak.node.process.send_signal(signal.SIGSTOP)
    soak.mine(1, 15)
    soak.node.process.send_signal(signal.SIGCONT)


def reorganize_chain(soak):
    depth = soak.fault_rng.randint(1, 3)
    soak.node.call_rpc("invalidateblock", soak.node.call_rpc("getblockhash", soak.node.height + 1 - depth))
    # A new address, because the node would otherwise rebuild a block of its own that is now invalid.
    soak.node.call_rpc("generatetoaddress", depth + 1, soak.node.create_address())


def mine_during_rule(soak, rule, max_seconds=6):
    """Mine while `rule` is in effect. One time in four, kill the pool before the fault ends."""
    soak.mine(1, max_seconds)
    is_killed = soak.fault_rng.random() < 0.25
    if is_killed:
        soak.pool.kill()
    rule.remove()
    soak.faulted_call_count += rule.hit_count
    if is_killed:
        soak.start_pool()


def choose_file_pattern(soak):
    return f"{soak.pool.data_directory}/" + soak.fault_rng.choice(["ledger.journal-*", "ledger.db*", "blocks*", "*"])


def fail_syncs(soak):
    count = soak.fault_rng.choice([1, 3, 1000])
    mine_during_rule(soak, soak.faults.fail_calls("sync", choose_file_pattern(soak), errno.EIO, count))


def block_syncs(soak):
    mine_during_rule(soak, soak.faults.block_calls("sync", choose_file_pattern(soak)), 15)


def fail_reads(soak):
    count = soak.fault_rng.choice([1, 1000])
    rule = soak.faults.fail_calls("read", f"{soak.pool.data_directory}/*", errno.EIO, count)
    replace_member(soak)  # a login reads the ledger
    mine_during_rule(soak, rule, 12)


def fill_disk(soak):
    """A full disk has space for one block in each reserve file, so no more are solved."""
    def count_reserve_files():
        soak.mine_share()
        return sum(path.stat().st_size > 0 for path in soak.pool.data_directory.glob("blocks.reserve.*"))

    reserve_count = wait_until(count_reserve_files, "the block reserve to be allocated", RECOVERY_TIMEOUT_SECONDS)
    soak.max_block_count = len(soak.solved_blocks) + reserve_count
    mine_during_rule(soak, soak.faults.fill_disk(soak.pool.data_directory))
    soak.max_block_count = math.inf


def shift_clock(soak):
    soak.faults.shift_clock(soak.fault_rng.choice([-30, 30]) * DAY_SECONDS)
    soak.mine(1, 15)
    soak.faults.shift_clock(0)


def lock_ledger(soak):
    with contextlib.closing(sqlite3.connect(soak.pool.data_directory / "ledger.db", timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        soak.mine(1, 15)


def fill_log_pipe(soak):
    soak.log_reader.send_signal(signal.SIGSTOP)
    with open(os.open(soak.log_pipe_path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
        while pipe.write(b" " * 4095 + b"\n"):
            pass
    acknowledged_count = len(soak.acknowledged)
    soak.mine(3, 10)
    assert len(soak.acknowledged) > acknowledged_count, "no share was acknowledged while the log pipe was full"
    soak.log_reader.send_signal(signal.SIGCONT)


def reload_settings(soak):
    soak.pool.settings["payout"] |= {"window": soak.fault_rng.choice([0.5, 2, 4]),
                                     "fee_percent": soak.fault_rng.choice([0, 1, 2.5]),
                                     "coinbase_bytes": soak.fault_rng.choice([300, 400, 1000])}
    soak.pool.reload()


def replace_member(soak):
    index = soak.fault_rng.randrange(MEMBER_COUNT)
    soak.members[index].disconnect()
    soak.members[index] = soak.create_member(index)


def restore_old_backup(soak):
    """A backup of the running pool has every acknowledged share, and is behind once the pool has found a block."""
    backup_path, expected_headers = soak.directory / "running.backup", soak.acknowledged - soak.damaged
    backup = soak.assay.start("backup", "-c", soak.pool.settings_path, backup_path)
    while backup.is_running:
        soak.mine_share()
    assert backup.wait() == 0, backup.log
    earlier_blocks = set(soak.solved_blocks)

    def has_found_block():
        soak.mine_share()
        return soak.node.tip in soak.solved_blocks.keys() - earlier_blocks

    soak.node.generate_blocks()
    wait_until(has_found_block, "a block after the backup")
    restored_pool = soak.create_restored_pool(backup_path)
    assert expected_headers <= soak.read_stored_headers(restored_pool), "the backup lacks acknowledged shares"
    checks = json.loads(restored_pool.run("check", "--json", expected_status=None).stdout)["checks"]
    assert [check for check in checks if "behind the chain" in check["text"]], checks
    shutil.rmtree(restored_pool.data_directory)


def restore_current_backup(soak):
    """The pool continues from a backup of what kill -9 left."""
    backup_path = soak.directory / "stopped.backup"
    soak.pool.kill()
    soak.pool.run("backup", backup_path)
    shutil.rmtree(soak.pool.data_directory)
    soak.pool.run("restore", backup_path)
    soak.start_pool()


def flip_bit(soak, path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1 << soak.load_rng.randrange(8)]), offset)


def flip_journal_bit(soak):
    """Each share was sent alone, so the damaged record holds at most one."""
    soak.pool.kill()
    expected_headers = soak.read_stored_headers()
    path = max(soak.pool.data_directory.glob("ledger.journal-[01]"), key=lambda path: path.stat().st_size)
    if size := len(path.read_bytes().rstrip(b"\0")):
        flip_bit(soak, path, soak.load_rng.randrange(size))
    soak.start_pool()
    lost_headers = (expected_headers - soak.read_stored_headers()) & soak.acknowledged
    assert len(lost_headers) <= 1, f"one flipped bit in {path.name} lost {len(lost_headers)} shares"
    soak.damaged |= lost_headers


def flip_script_bit(soak):
    """No share may be lost, and check_blocks fails if the altered script is paid."""
    soak.stop_pool()
    path = soak.pool.data_directory / "ledger.db"
    script, content = soak.node.scripts[soak.fault_rng.choice(soak.members).address], path.read_bytes()
    if script in content:
        offset = content.find(script, soak.load_rng.randint(0, content.rfind(script)))
        flip_bit(soak, path, offset + soak.load_rng.randrange(len(script)))
    soak.start_pool()


FAULTS = {
    "kill": ("kill -9", kill_pool),
    "term": ("SIGTERM", restart_pool),
    "node-restart": ("Node restart", restart_node),
    "node-suspend": ("Node suspended", suspend_node),
    "reorg": ("Reorganization", reorganize_chain),
    "sync-error": ("EIO from fsync", fail_syncs),
    "sync-block": ("Blocked fsync", block_syncs),
    "read-error": ("EIO from read", fail_reads),
    "disk-full": ("ENOSPC", fill_disk),
    "clock": ("Clock jump of 30 days", shift_clock),
    "lock": ("Another program's write lock", lock_ledger),
    "log-pipe": ("Full log pipe", fill_log_pipe),
    "reload": ("Reload", reload_settings),
    "member": ("A member leaves, and another joins", replace_member),
    "old-backup": ("Backup while running, restored elsewhere", restore_old_backup),
    "restore": ("Backup and restore after kill -9", restore_current_backup),
    "journal-bit": ("Bit flip in the journal", flip_journal_bit),
    "script-bit": ("Bit flip in a stored script", flip_script_bit),
}


def inject_faults(soak, names, duration_seconds):
    """Inject the faults in shuffled rounds, and return the number of times that each was injected."""
    counts, pending_names, start_time = collections.Counter(), [], time.monotonic()
    while time.monotonic() < start_time + duration_seconds:
        wait_until(soak.has_recovered, "the pool to recover", RECOVERY_TIMEOUT_SECONDS)
        soak.mine(1, 4)
        pending_names = pending_names or soak.fault_rng.sample(names, len(names))
        name = pending_names.pop()
        print(f"{time.strftime('%T')} {name}; shares {len(soak.acknowledged)}, blocks {len(soak.solved_blocks)}",
              file=sys.stderr, flush=True)
        FAULTS[name][1](soak)
        counts[name] += 1
    wait_until(soak.has_recovered, "the pool to recover", RECOVERY_TIMEOUT_SECONDS)
    return counts


def check_shares(soak):
    stored = soak.read_stored_headers()
    assert soak.acknowledged, "no share was acknowledged"
    assert not (lost := soak.acknowledged - soak.damaged - stored), f"{len(lost)} acknowledged shares are not stored"
    assert not (extra := stored - soak.acknowledged - soak.unanswered), f"{len(extra)} rejected shares are stored"
    yield "Shares acknowledged", len(soak.acknowledged)
    yield "Of those, stored", len(stored & soak.acknowledged)
    yield "Of those, in a record with a flipped bit and lost", len(soak.damaged)
    yield "Shares rejected, none of them stored", len(soak.rejected)
    yield "Shares unanswered", len(soak.unanswered)
    yield "Of those, stored", len(stored & soak.unanswered)


def get_chain_height(node, block_id):
    """Return the height of `block_id` in the node's active chain, or None."""
    with contextlib.suppress(nodes.RpcError):
        header = node.call_rpc("getblockheader", block_id)
        return header["height"] if header["confirmations"] > 0 else None


def wait_for_block_statuses(soak):
    """Bury the last blocks, and wait until the ledger agrees with the node."""
    soak.node.generate_blocks(10)
    in_chain = {block_id for block_id in soak.solved_blocks if get_chain_height(soak.node, block_id)}
    deadline = time.monotonic() + RECOVERY_TIMEOUT_SECONDS
    while differences := in_chain ^ {block["hash"] for block in soak.pool.get_report("blocks")
                                     if block["status"] not in ("orphaned", "rejected")}:
        assert time.monotonic() < deadline, f"the ledger and the chain disagree on {differences}"
        time.sleep(1)


def check_blocks(soak):
    statuses = {block["hash"]: block["status"] for block in soak.pool.get_report("blocks")}
    recorded_amounts, outcomes = collections.defaultdict(collections.Counter), collections.Counter()
    for payment in soak.pool.get_report("payments"):
        recorded_amounts[payment["hash"]][soak.node.scripts[payment["address"]]] += payment["amount"]
    for block_id, share in soak.solved_blocks.items():
        if height := get_chain_height(soak.node, block_id):
            paid_amounts = collections.Counter()
            for output in soak.node.get_block(height).coinbase.outputs:
                paid_amounts[output.script] += output.amount
            assert +paid_amounts == +recorded_amounts[block_id], f"block {block_id} does not pay as recorded"
            outcomes["in the chain, paying as recorded"] += 1
        elif block_id in statuses:
            outcomes[f"recorded as {statuses[block_id]}"] += 1
        else:
            assert share.header.hex() in soak.stale_headers, f"block {block_id} is lost, with no recorded reason"
            outcomes["rejected as stale"] += 1
    assert outcomes, "no block was solved"
    yield "Blocks solved", len(soak.solved_blocks)
    yield from ((f"Of those, {outcome}", count) for outcome, count in sorted(outcomes.items()))


def check_balances(soak):
    balances = [row["owed"] for row in soak.pool.get_report("payouts") if row["owed"]]
    assert sum(balances) == 0, f"the balances sum to {sum(balances)}"
    yield "Nonzero balances", len(balances)
    yield "Their sum", sum(balances)


def benchmark_faults(_node):
    """Faults injected into a PPLNS pool on litecoind, and the shares, blocks and balances afterwards"""
    duration_seconds, seed = float(os.environ.get("SOAK_SECONDS", 3600)), int(os.environ.get("SOAK_SEED", 1))
    names = os.environ.get("SOAK_FAULTS", "").split() or list(FAULTS)
    assert set(names) <= FAULTS.keys(), f"SOAK_FAULTS is {names}; choose from {', '.join(FAULTS)}"
    directory = pathlib.Path(tempfile.mkdtemp(prefix="assay-faults-"))
    print(f"the logs and the ledger are in {directory}", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        soak = Soak(directory, stack, seed)
        soak.start_pool()
        counts = inject_faults(soak, names, duration_seconds)
        wait_for_block_statuses(soak)
        soak.stop_pool()
        yield f"{duration_seconds:g} s, seed {seed}", "Count"
        yield from ((FAULTS[name][0], counts[name]) for name in names)
        yield "File calls that a fault rule matched", soak.faulted_call_count
        for check in check_shares, check_blocks, check_balances:
            yield from check(soak)
    shutil.rmtree(directory)
