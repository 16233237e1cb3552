"""Real regtest nodes on loopback, each with a temporary data directory."""

import base64
import contextlib
import fcntl
import hashlib
import http.client
import json
import os
import shutil
import socket
import struct

from . import chain
from .process import HOST, TIMEOUT_SECONDS, require_env_path, reserve_port, wait_until

SPENDABLE_HEIGHT = 120  # twenty coinbases have matured
RPC_IN_WARMUP = -28
BIP320_VERSION_MASK = 0x1FFFE000
AUXPOW_VERSION_BIT = 0x100

# Generated blocks pay an anyone-can-spend script, so that tests can build transactions without a wallet.
OP_TRUE = b"\x51"
OP_TRUE_WITNESS_PROGRAM = hashlib.sha256(OP_TRUE).digest()
OP_TRUE_SCRIPT_HASH = bytes.fromhex("da1745e9b549bd0bfa1a569971c77eba30cd5a4b")


class RpcError(Exception):
    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message


class Node(chain.AddressBook):
    """The base class for nodes derived from Bitcoin Core. The environment variable `path_variable` has its path."""

    coin, algorithm, path_variable = None, "sha256d", None
    network, network_option, rules = "regtest", "-regtest", ["segwit"]
    extra_options = []
    id_is_work_hash, version_mask, auxpow_version_bit = False, BIP320_VERSION_MASK, 0
    template_arguments = []  # getblocktemplate's parameters after the request
    transaction_version, transaction_fee = 2, 10_000

    def __init__(self, processes, options=()):
        super().__init__()
        self.program = self.find_program()
        self.processes, self.options = processes, list(options)
        self.directory = processes.allocate_path(self.coin)
        self.cookie = self.directory / ("" if self.network == "main" else self.network) / ".cookie"
        self.port = reserve_port()
        self.url = f"http://{HOST}:{self.port}"
        self.process = None
        self.next_coinbase_height = 2
        # Some nodes reject getblocktemplate while they have no peer. A socket that only listens counts as one.
        self.peer_socket = socket.create_server((HOST, 0), backlog=1024)
        self.peer_port = self.peer_socket.getsockname()[1]

    @classmethod
    def find_program(cls):
        return require_env_path(cls.path_variable)

    @property
    def settings(self):
        """This node's entry for the "nodes" setting."""
        return {"url": self.url, "cookie": str(self.cookie)}

    @property
    def cli_options(self):
        """The options that select this node in `assay mine`."""
        return "--node", self.url, "--cookie", self.cookie

    def call_rpc(self, method, *params):
        credentials = base64.b64encode(self.cookie.read_bytes()).decode()
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("POST", "/", json.dumps({"id": 1, "method": method, "params": params}),
                               {"Authorization": f"Basic {credentials}", "Content-Type": "application/json"})
            reply = json.load(connection.getresponse())
        if reply.get("error"):
            raise RpcError(reply["error"]["code"], reply["error"]["message"])
        return reply["result"]

    def start(self):
        """Start or restart the node. A restart keeps the port and writes a new cookie."""
        self.process = self.processes.start([
            self.program, self.network_option, f"-datadir={self.directory}", "-printtoconsole=0", "-listen=0",
            "-dnsseed=0", "-discover=0", f"-connect={HOST}:{self.peer_port}", "-peertimeout=999999",
            "-maxtipage=2000000000", f"-rpcbind={HOST}", f"-rpcallowip={HOST}", f"-rpcport={self.port}", "-dbcache=4",
            "-maxsigcachesize=1", "-par=1", "-checkblocks=1", "-checkblockindex=0", *self.extra_options,
            *self.options], cwd=os.path.dirname(self.program) or None)
        wait_until(self.is_ready, f"{self.coin}'s node to start")

    def has_started(self):
        return self.call_rpc("getconnectioncount") > 0

    def is_ready(self):
        assert self.process.is_running, self.process.log
        try:
            return self.has_started()
        except (OSError, ValueError):
            return False
        except RpcError as error:
            assert error.code == RPC_IN_WARMUP
            return False

    def stop(self):
        self.process.stop()

    def kill(self):
        self.process.kill()

    def close(self):
        self.peer_socket.close()

    def start_at_height(self, height, shared_directory):
        """Start on a copy of a chain of `height` blocks, which is generated once and cached in `shared_directory`."""
        cached_chain = shared_directory / f"chain-{self.coin}-{height}"
        with open(f"{cached_chain}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not cached_chain.exists():
                self.directory.mkdir()
                self.start()
                self.generate_chain(height)
                self.stop()
                self.directory.rename(cached_chain)
        copy = self.processes.start(["cp", "--recursive", "--sparse=always", cached_chain, self.directory])
        assert copy.wait() == 0
        self.start()

    def generate_chain(self, height):
        self.generate_blocks(height)

    def generate_blocks(self, count=1):
        """Have the node mine `count` blocks, and return their ids."""
        return self.call_rpc("generatetoaddress", count, self.op_true_address)

    @property
    def op_true_address(self):
        return chain.encode_bech32_address(self.bech32_prefix, OP_TRUE_WITNESS_PROGRAM)

    @property
    def height(self):
        return self.call_rpc("getblockcount")

    @property
    def tip(self):
        return self.call_rpc("getbestblockhash")

    def wait_for_height(self, height):
        wait_until(lambda: self.height >= height, f"{self.coin}'s chain to reach height {height}")

    def get_block(self, height):
        block_hex = self.call_rpc("getblock", self.call_rpc("getblockhash", height), False)
        return chain.Block(bytes.fromhex(block_hex), self.auxpow_version_bit)

    def get_template(self):
        return self.call_rpc("getblocktemplate", {"rules": self.rules}, *self.template_arguments)

    def wait_for_template(self, txids):
        """Return a template that includes `txids`. A node caches its template for 5 seconds unless the tip changes."""
        def get_complete_template():
            template = self.get_template()
            included_txids = {entry.get("txid") or entry["hash"] for entry in template["transactions"]}
            return set(txids) <= included_txids and template
        return wait_until(get_complete_template, f"a template with {txids}")

    def get_required_outputs(self, _template):
        """Return the outputs that a template requires out of its coinbasevalue."""
        return []

    def build_transaction(self, outpoint, amount):
        output = struct.pack("<QB", amount, 34) + b"\x00\x20" + OP_TRUE_WITNESS_PROGRAM
        tx_input = outpoint + b"\0" + b"\xff" * 4
        version = struct.pack("<I", self.transaction_version)
        return version + b"\0\1" + b"\1" + tx_input + b"\1" + output + b"\1\1" + OP_TRUE + bytes(4)

    def send_transaction(self, fee=None):
        """Spend the next unspent coinbase into the mempool, with a witness if segwit is active; return the txid."""
        coinbase = self.get_block(self.next_coinbase_height).coinbase
        self.next_coinbase_height += 1
        amount = coinbase.outputs[0].amount - (fee or self.transaction_fee)
        raw = self.build_transaction(coinbase.hash + bytes(4), amount)
        return self.call_rpc("sendrawtransaction", raw.hex())


class NonSegwitNode(Node):
    """Without segwit, the anyone-can-spend script uses P2SH."""

    rules = []

    def create_address(self, script_type="legacy"):
        """Return an unused address in the node's own format, which may be CashAddr."""
        base58_address = super().create_address(script_type)
        address = self.call_rpc("validateaddress", base58_address)["address"]
        self.scripts[address] = self.scripts[base58_address]
        return address

    @property
    def op_true_address(self):
        return chain.encode_base58_address(self.script_version, OP_TRUE_SCRIPT_HASH)

    @staticmethod
    def encode_input(outpoint):
        return outpoint + b"\2\1" + OP_TRUE + b"\xff" * 4

    @staticmethod
    def encode_output(amount):
        return struct.pack("<QB", amount, 23) + b"\xa9\x14" + OP_TRUE_SCRIPT_HASH + b"\x87"

    def build_transaction(self, outpoint, amount):
        """Return a transaction with two outputs, since eCash requires 100 bytes."""
        tx_input, output = self.encode_input(outpoint), self.encode_output(amount // 2)
        return struct.pack("<I", self.transaction_version) + b"\1" + tx_input + b"\2" + 2 * output + bytes(4)


class Litecoind(Node):
    coin, algorithm, bech32_prefix, script_version = "litecoin", "scrypt", "rltc", 58
    rules = ["mweb", "segwit"]
    extra_options = ["-keypool=1", "-fallbackfee=0.0002"]

    MWEB_HEIGHT = 432  # this block has no template until send_peg_in() is called
    BIP34_HEIGHT = 500  # from here the coinbase height is enforced as well as MWEB

    @staticmethod
    def find_program():
        """Debian's /usr/bin/litecoind is a wrapper that writes into the home directory."""
        return os.environ.get("LITECOIND") or shutil.which("litecoind", path="/usr/lib/litecoin") or "litecoind"

    def generate_chain(self, height):
        if height < self.MWEB_HEIGHT - 1:
            self.generate_blocks(height)
            return
        self.call_rpc("createwallet", "w", False, False, "", False, False, True)
        self.call_rpc("generatetoaddress", 1, self.call_rpc("getnewaddress"))
        self.generate_blocks(self.MWEB_HEIGHT - 2)
        if height >= self.MWEB_HEIGHT:
            self.send_peg_in()
            self.generate_blocks(height - self.height)

    def create_mweb_address(self):
        """Return a new MWEB address. The wallet exists only if the initial height is at least MWEB_HEIGHT - 1."""
        return self.call_rpc("getnewaddress", "", "mweb")

    def send_peg_in(self):
        return self.call_rpc("sendtoaddress", self.create_mweb_address(), 1)


class Bitcoind(Node):
    coin = "bitcoin"
    path_variable = "BITCOIND"


class BitcoinCashNode(NonSegwitNode):
    coin, path_variable = "bitcoin-cash", "BITCOIN_CASH_NODE"


class BitcoinAbc(NonSegwitNode):
    coin, path_variable = "ecash", "BITCOIN_ABC"
    extra_options = ["-enableminerfund", "-avalanchestakingrewards"]
    STAKER_SCRIPT = b"\x76\xa9\x14" + b"\x5a" * 20 + b"\x88\xac"

    def get_template(self):
        """Select the staker first: without avalanche peers, the node selects none."""
        self.call_rpc("setstakingreward", self.tip, self.STAKER_SCRIPT.hex())
        return super().get_template()

    def get_required_outputs(self, template):
        """Return 32% for the miner fund and 10% for the staker."""
        fund_script = b"\xa9\x14" + bytes.fromhex("d37c4c809fe9840e7bfa77b86bd47163f6fb6c60") + b"\x87"
        return [chain.Output(template["coinbasevalue"] * 32 // 100, fund_script),
                chain.Output(template["coinbasevalue"] * 10 // 100, self.STAKER_SCRIPT)]


class Dogecoind(NonSegwitNode):
    coin, algorithm, path_variable = "dogecoin", "scrypt", "DOGECOIND"
    version_mask, auxpow_version_bit = 0, AUXPOW_VERSION_BIT
    transaction_version, transaction_fee = 1, 1_000_000


class Pepecoind(Dogecoind):
    coin, path_variable = "pepecoin", "PEPECOIND"


class Bellsd(Node):
    coin, algorithm, path_variable = "bellscoin", "scrypt", "BELLSD"
    version_mask, auxpow_version_bit = 0, AUXPOW_VERSION_BIT


class Fractald(Node):
    coin, path_variable = "fractal", "FRACTALD"
    auxpow_version_bit = AUXPOW_VERSION_BIT


class DigiByteSha256d(Node):
    coin, path_variable, bech32_prefix = "digibyte-sha256d", "DIGIBYTED", "dgbrt"
    key_version, script_version = 126, 140
    extra_options = ["-dandelion=0"]  # or a transaction stays out of the mempool until a peer returns it
    template_arguments = ["sha256d"]
    transaction_fee = 1_000_000


class DigiByteScrypt(DigiByteSha256d):
    coin, algorithm, template_arguments = "digibyte-scrypt", "scrypt", ["scrypt"]


class Peercoind(Node):
    coin, path_variable, bech32_prefix = "peercoin", "PEERCOIND", "pcrt"
    transaction_version = 3


class Sugarchaind(Node):
    coin, path_variable, bech32_prefix = "sugarchain", "SUGARCHAIND", "rugar"
    algorithm = "yespower:2048:32:Satoshi Nakamoto 31/Oct/2008 Proof-of-work is essentially one-CPU-one-vote"
    key_version, script_version = 61, 123
    version_mask = 0

    def generate_chain(self, height):
        """A block takes 17 yespower hashes on average, so one call for all of them could time out."""
        for _ in range(height):
            self.generate_blocks()


class Dashd(NonSegwitNode):
    coin, algorithm, path_variable, key_version, script_version = "dash", "x11", "DASHD", 140, 19
    id_is_work_hash, version_mask = True, 0
    MASTERNODE_HEIGHT = 500  # from here a block must pay a registered masternode, and Platform's credit pool
    MASTERNODE_SCRIPT = b"\x76\xa9\x14" + b"\x5a" * 20 + b"\x88\xac"

    def generate_chain(self, height):
        self.generate_blocks(min(height, self.MASTERNODE_HEIGHT))
        if height > self.MASTERNODE_HEIGHT:
            self.register_masternode()
            self.generate_blocks(height - self.MASTERNODE_HEIGHT)

    def register_masternode(self):
        """Send a version 2 ProRegTx (DIP 3). Its collateral is its own first output, so it needs no signature."""
        coinbases = [self.get_block(height).coinbase for height in (50, 51, 52)]
        outpoints = [coinbase.hash + bytes(4) for coinbase in coinbases]
        collateral = 1000 * 10**8
        change = sum(coinbase.outputs[0].amount for coinbase in coinbases) - collateral - self.transaction_fee
        service = bytes(10) + b"\xff\xff" + socket.inet_aton(HOST) + struct.pack(">H", self.peer_port)
        owner_key_id, voting_key_id = b"\1" * 20, b"\2" * 20
        operator_key = bytes.fromhex(self.call_rpc("bls", "generate")["public"])
        payload = b"".join([
            struct.pack("<HHH32sI", 2, 0, 0, bytes(32), 0),  # version, type, mode and the collateral's outpoint
            service, owner_key_id, operator_key, voting_key_id, bytes(2),  # the operator has no reward
            b"\x19" + self.MASTERNODE_SCRIPT, chain.sha256d(b"".join(outpoints)), b"\0"])
        raw = b"".join([
            struct.pack("<HH", 3, 1), b"\3", *map(self.encode_input, outpoints),
            b"\2", self.encode_output(collateral), self.encode_output(change), bytes(4),
            bytes([len(payload)]), payload])
        self.call_rpc("sendrawtransaction", raw.hex())

    def get_required_outputs(self, template):
        outputs = [chain.Output(payee["amount"], bytes.fromhex(payee["script"])) for payee in template["masternode"]]
        assert [output.script for output in outputs] == [b"\x6a", self.MASTERNODE_SCRIPT]
        return outputs


class Bcoin(Node):
    """bcoin keeps its chain in memory, so a restart loses it. `cookie` holds its fixed password."""

    coin, bech32_prefix, key_version, script_version = "bitcoin", "rb", 0x3C, 0x26
    path_variable = "BCOIN"
    SEGWIT_HEIGHT = 432

    def start(self):
        self.cookie.parent.mkdir(parents=True, exist_ok=True)
        self.cookie.write_text("x:password")
        self.process = self.processes.start([
            "node", self.program, "--network=regtest", f"--prefix={self.directory}", "--memory=true", "--listen=false",
            f"--only={HOST}:{self.peer_port}", "--no-wallet", "--workers=false",
            "--log-level=warning", f"--http-host={HOST}", f"--http-port={self.port}", "--api-key=password",
        ], env={"NODE_BACKEND": "js"})
        wait_until(self.is_ready, "bcoin to start")

    def has_started(self):
        return self.height >= 0

    def start_at_height(self, height, _shared_directory):
        self.start()
        self.generate_blocks(height)


class Namecoind(Node):
    coin, bech32_prefix = "namecoin", "ncrt"
    path_variable = "NAMECOIND"
    version_mask, auxpow_version_bit = 0, AUXPOW_VERSION_BIT


class GlobalBoostd(Node):
    coin, algorithm, bech32_prefix = "globalboost", "yescrypt", "gbrt"
    path_variable = "GLOBALBOOSTD"
    version_mask = 0


class Dynamod(Node):
    """Dynamo's regtest does not start, so this is an isolated fork of mainnet from the genesis block.

    Seeds are disabled and `peer_socket` is its only peer. The initial height must be 0. The node reads hash_algo.txt
    from the directory of its executable.
    """

    coin, algorithm, bech32_prefix, key_version, script_version = "dynamo", "dynamo", "dy", 0, 5
    path_variable = "DYNAMOD"
    id_is_work_hash, version_mask = True, 0
    network, network_option = "main", "-chain=main"
    extra_options = ["-fixedseeds=0"]

    def generate_chain(self, height):
        assert height == 0
