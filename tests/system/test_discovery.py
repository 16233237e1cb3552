"""Discovery of the local node. Where a real litecoind reads the same configuration, it is the reference."""

import base64
import contextlib
import http.client
import json
import os
import pathlib
import socket

import pytest

from harness import nodes
from harness.mock_node import EASY_NBITS
from harness.process import HOST, TIMEOUT_SECONDS, is_port_open, reserve_port, wait_until

OFFLINE_OPTIONS = ["-listen=0", "-connect=0", "-dnsseed=0", "-discover=0", "-disablewallet", "-dbcache=4", "-par=1",
                   "-maxsigcachesize=1"]
DEBIAN_WRAPPER = "/usr/bin/litecoind"


def write_files(directory, files, /, **values):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text.format(**values))


def discover_node(assay, *options):
    """Return the item of "nodes" that `init` finds, without connecting to it."""
    assay.run("init", "--coin", "litecoin", "--address", "a", "--no-check", "--force", *options)
    return json.loads((assay.directory / "assay.json").read_text())["nodes"][0]


def get_block_count(node_settings):
    credentials = (pathlib.Path(node_settings["cookie"]).read_text() if "cookie" in node_settings
                   else f"{node_settings['user']}:{node_settings['password']}")
    connection = http.client.HTTPConnection(node_settings["url"].removeprefix("http://"), timeout=TIMEOUT_SECONDS)
    with contextlib.closing(connection):
        connection.request("POST", "/", '{"method": "getblockcount"}',
                           {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()})
        response = connection.getresponse()
        assert response.status != 401
        return json.load(response)["result"]


REGTEST = "regtest=1\nregtest.rpcport={port}\n"


@pytest.mark.parametrize("files", [
    {"litecoin.conf": REGTEST + "datadir={directory}/moved\nincludeconf=a.conf", "a.conf": "rpccookiefile=../my cookie",
     "moved/empty": "", "chainstate/empty": "", ".cookie": "stale:cookie"},
    {"litecoin.conf": REGTEST + "rpcuser = me # comment\r\n rpcpassword = two  words=x \r\n",
     "old.conf": "rpcuser=old"},
    {"litecoin.conf": REGTEST + "regtest.rpcpassword=A\nrpcpassword=B\n"},
    {"litecoin.conf": "regtest=0\nregtest=1\nrpcport=1\n[test]\nrpcport=2\n[regtest]\nrpcport={port}\nrpcport=3\n",
     "chainstate/empty": ""},
    {"litecoin.conf": "chain=regtest\nincludeconf=b.conf\nrpcuser=top\n[regtest]\nincludeconf={directory}/a.conf\n",
     "a.conf": "rpcpassword=A\nincludeconf=missing.conf\n[regtest]\nrpcport={port}", "b.conf": "rpcpassword=B"},
    {"litecoin.conf": REGTEST + "rpcpassword=A\nnorpcpassword=1\nrpcpassword=B\nrpcpassword=C\n"},
    {"litecoin.conf": "regtest=1\nrpcallowip=127.0.0.1\n[regtest]\nrpcport=1\nrpcbind=127.0.0.1:{port}\n"},
    {"litecoin.conf": "regtest=1\nrpcallowip=127.0.0.1\n[regtest]\nrpcport={port} ; text\nrpcbind=127.0.0.1:1x\n"
                      "rpcbind=127.0.0.1\n"},
], ids=["datadir", "password", "section", "repeated", "includeconf", "negation", "rpcbind", "port-suffix"])
def test_litecoind_accepts_discovered_address_and_credentials(assay, processes, files):
    port, directory = reserve_port(), assay.home / ".litecoin"
    write_files(directory, files, port=port, directory=directory)
    before_start = discover_node(assay)
    assert before_start["url"] == f"http://{HOST}:{port}"
    processes.start([nodes.Litecoind.find_program(), *OFFLINE_OPTIONS], env=assay.env).wait_for_log("Done loading")
    assert discover_node(assay) == before_start
    wait_until(lambda: get_block_count(before_start) == 0, "the node to answer")


@pytest.mark.skipif(not os.path.exists(DEBIAN_WRAPPER), reason="Debian's litecoind is not installed")
def test_init_is_ready_with_debian_wrapper_configuration(assay, start_node, monkeypatch):
    node = start_node(nodes.Litecoind)
    address = node.create_address()
    node.stop()
    (assay.home / ".litecoin").symlink_to(node.directory)
    monkeypatch.setenv("HOME", str(assay.home))
    monkeypatch.setattr(node, "program", DEBIAN_WRAPPER)
    monkeypatch.setattr(node, "is_ready", lambda: is_port_open(node.port))
    node.start()
    password = (node.directory / "litecoin.conf").read_text().strip().removeprefix("rpcpassword=")
    assert discover_node(assay) == {"url": node.url, "user": "", "password": password}
    wait_until(lambda: assay.run("init", "--force", "--address", address, "--listen", f"{HOST}:0",
                                 expected_status=None).returncode == 0, "init to be ready")


def test_mine_finds_regtest_cookie_of_local_node(assay, start_node):
    node = start_node(nodes.Litecoind, height=20)
    (assay.home / ".litecoin").symlink_to(node.directory)
    for options in [("--node", node.url), ()]:
        assay.run("mine", "--coin", "litecoin", "--address", node.create_address(), "--device", "cpu", "--blocks", 1,
                  *options)
    assert node.height == 22


@pytest.mark.parametrize("source", ["configuration", "file", "environment"])
def test_mine_reads_node_password_outside_command_line(assay, start_mock_node, source):
    node = start_mock_node(nbits=EASY_NBITS)
    node.authorization = "Basic " + base64.b64encode(b"me:two words").decode()
    options, env = ["--node", node.url.replace("//", "//me@")], {}
    if source == "configuration":
        write_files(assay.home, {".bitcoin/bitcoin.conf": f"rpcport={node.port}\nrpcuser=me\nrpcpassword=two words"})
        options = ["--node", node.url]
    elif source == "file":
        write_files(assay.directory, {"password": "two words\n"})
        options += ["--password-file", "password"]
    else:
        env = {"ASSAY_NODE_PASSWORD": "two words"}
    assay.run("mine", "--coin", "bitcoin", "--address", node.create_address(), "--device", "cpu", "--blocks", 1,
              *options, env=env)


@pytest.mark.parametrize("source", ["file", "environment"])
def test_mine_reads_pool_password_outside_command_line(assay, mock_node, source):
    pool = assay.start_pool(mock_node, access={"password": "secret"})
    write_files(assay.directory, {"password": "secret\n"})
    assay.start("mine", "--algo", "sha256d", "--pool", pool.stratum_url, "--user", "rig", "--device", "cpu",
                "--threads", 1, *(["--password-file", "password"] if source == "file" else []),
                env={"ASSAY_POOL_PASSWORD": "secret" if source == "environment" else "wrong"})
    pool.wait_for_accepted_shares(1)


@pytest.mark.parametrize("command", ["check", "serve"])
def test_second_loopback_node_does_not_receive_local_cookie(assay, start_mock_node, command):
    local_node, other_node = start_mock_node(), start_mock_node()
    write_files(assay.home / ".bitcoin", {"bitcoin.conf": f"rpcport={local_node.port}", ".cookie": "a:b"})
    pool = assay.create_pool(local_node)
    pool.settings["nodes"] = [{"url": local_node.url}, {"url": other_node.url}]
    pool.write_settings()
    message = pool.run(command, expected_status=2).stderr
    assert '"nodes[1]" needs' in message and f"configured on port {other_node.port}" in message


@pytest.mark.parametrize("bind_addresses, host, is_local_node", [
    ([], "[::1]", True), ([], "localhost", True), ([], "127.0.0.2", False), ([], "[::ffff:127.0.0.2]", False),
    (["127.0.0.1"], "[::1]", False), (["127.0.0.1", "[::1]:5"], "[::1]", False), (["127.0.0.1", "::"], "[::1]", True)])
def test_only_addresses_that_local_node_binds_get_its_password(assay, bind_addresses, host, is_local_node):
    lines = ["rpcpassword=A", "rpcallowip=127.0.0.1", *(f"rpcbind={address}" for address in bind_addresses)]
    write_files(assay.home / ".litecoin", {"litecoin.conf": "\n".join(lines)})
    result = assay.run("init", "--coin", "litecoin", "--address", "a", "--no-check", "--node", f"http://{host}:9332",
                       expected_status=0 if is_local_node else 2)
    assert is_local_node or "node is configured on 127.0.0.1" in result.stderr


@pytest.mark.parametrize("bind_address, expected_host", [("127.0.0.1", "127.0.0.1"), ("", "localhost")])
def test_localhost_excludes_ipv6_loopback_unless_node_binds_it(assay, mock_node, bind_address, expected_host):
    pool = assay.create_pool(mock_node)
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
        lines = [f"rpcport={port}", "rpcpassword=A"]
        lines += ["rpcallowip=127.0.0.1", f"rpcbind={bind_address}"] if bind_address else []
        write_files(assay.home / ".bitcoin", {"bitcoin.conf": "\n".join(lines)})
        pool.settings["nodes"] = [{"url": f"http://localhost:{port}"}]
        pool.write_settings()
        assay.start("check", "-c", pool.settings_path)
        listener.settimeout(TIMEOUT_SECONDS)
        with listener.accept()[0] as connection:
            assert f"Host: {expected_host}:{port}".encode() in connection.recv(4096)


def test_leftover_regtest_directory_does_not_release_password(assay):
    write_files(assay.home / ".litecoin", {"litecoin.conf": "rpcpassword=A", "regtest/chainstate/empty": ""})
    result = assay.run("init", "--coin", "litecoin", "--address", "a", "--no-check", "--node", f"{HOST}:19443",
                       expected_status=2)
    assert "configured on port 19443" in result.stderr


@pytest.mark.parametrize("files, options, expected_port, expected_cookie", [
    ({"litecoin.conf": "regtest=1", "chainstate/empty": "", ".cookie": "a:b"}, [], 19443, "regtest/.cookie"),
    ({"litecoin.conf": "testnet=1\nrpcport=5"}, [], 19332, "testnet4/.cookie"),
    ({"litecoin.conf": "regtest=true"}, [], 9332, ".cookie"),
    ({"chainstate/empty": "", "regtest/.cookie": "a:b"}, [], 19443, "regtest/.cookie"),
    ({"litecoin.conf": "rpcport=5", "b.conf": "rpcport=6"}, ["--node-conf", "~/.litecoin/b.conf"], 6, ".cookie"),
])
def test_selected_network_determines_port_and_cookie(assay, files, options, expected_port, expected_cookie):
    write_files(assay.home / ".litecoin", files)
    assert discover_node(assay, *options) == {"url": f"http://{HOST}:{expected_port}",
                                              "cookie": str(assay.home / ".litecoin" / expected_cookie)}


@pytest.mark.parametrize("text, expected_error", [
    ("server=1\nrpcpassword=SEC#RET", "line 2: # is not allowed"),
    ("-rpcpassword=SECRET", "line 1: expected KEY=VALUE"),
    ("includeconf=missing.conf", "missing.conf: No such file"),
])
def test_configuration_that_litecoind_rejects_is_reported(assay, processes, text, expected_error):
    write_files(assay.home / ".litecoin", {"litecoin.conf": text})
    node = processes.start([nodes.Litecoind.find_program(), "-regtest", "-server=0", *OFFLINE_OPTIONS], env=assay.env)
    assert node.wait() == 1
    message = assay.run("init", "--coin", "litecoin", "--address", "a", "--no-check", expected_status=2).stderr
    assert expected_error in message and "RET" not in message
