"""`assay init`: node discovery, prompts and the settings file that it writes."""

import json
import stat

import pytest

from harness import nodes
from harness.process import HOST, reserve_port

ANY_PORT = "--listen", f"{HOST}:0"


def run_init(assay, node, address, *options, **run_options):
    return assay.run("init", *ANY_PORT, "--coin", node.coin, "--node", node.url.replace("//", "//a:b@"),
                     "--address", address, *options, **run_options)


def read_settings(assay, name="assay.json"):
    return json.loads((assay.directory / name).read_text())


def create_node_directory(assay, name, configuration, cookie="a:b"):
    directory = assay.home / name
    (directory / "chainstate").mkdir(parents=True)
    (directory / "bitcoin.conf").write_text(configuration)
    if cookie:
        (directory / ".cookie").write_text(cookie)
    return directory


def test_init_discovers_node_and_prompts_only_for_address(assay, litecoind):
    (assay.home / ".litecoin").symlink_to(litecoind.directory)
    address = litecoind.create_address()
    result = assay.run("init", *ANY_PORT, input=f" {address} \r\n")
    assert read_settings(assay) == {
        "coin": "litecoin", "payout": {"address": address},
        "data_dir": str(assay.home / ".local/state/assay/litecoin"),
        "stratum": [{"listen": ANY_PORT[1]}, {"listen": ANY_PORT[1], "protocol": "v2"}],
        "nodes": [{"url": litecoind.url, "cookie": str(assay.home / ".litecoin" / "regtest" / ".cookie")}]}
    assert address in result.stdout and "assay serve -c" in result.stderr
    assert address in assay.run("check").stdout


@pytest.mark.parametrize("options, expected_addresses", [
    (["bitcoin"], ["0.0.0.0:3333", "0.0.0.0:3336"]),
    (["bitcoin", "--listen", "[::1]:65535"], ["[::1]:65535", "[::1]:65532"]),
    (["bitcoin", "--listen-v2", f"{HOST}:34254"], ["0.0.0.0:3333", f"{HOST}:34254"]),
    (["dynamo"], ["0.0.0.0:3333"])])
def test_init_configures_each_protocol_that_the_coin_has(assay, options, expected_addresses):
    assay.run("init", "--node", f"a:b@{HOST}:{reserve_port()}", "--address", "a", "--no-check", "--coin", *options)
    assert [(item["listen"], item.get("protocol", "v1")) for item in read_settings(assay)["stratum"]] == \
        list(zip(expected_addresses, ("v1", "v2")))


def test_init_with_all_options_does_not_prompt(assay, start_node):
    node = start_node(nodes.Litecoind, height=20)
    cookie = node.cookie.relative_to(assay.directory)
    assay.run("init", "-c", "~/pool.json", "--coin", "Litecoin", "--node", node.url, "--cookie", cookie,
              "--address", node.create_address(), "--mode", "pplns", "--device", "cpu", "--data-dir", "ledger",
              *ANY_PORT)
    settings = read_settings(assay, "home/pool.json")
    assert settings["nodes"] == [node.settings]
    assert settings["data_dir"] == str(assay.directory / "ledger")
    assert (settings["payout"]["mode"], settings["workers"]) == ("pplns", {"device": "cpu"})


def test_init_keeps_node_password_private(assay, mock_node):
    directory = create_node_directory(assay, "node", f"rpcuser=me\nrpcpassword=SECRET\nmain.rpcport={mock_node.port}",
                                      cookie=None)
    result = assay.run("init", "--coin", "bitcoin", "--node-dir", directory, "--address", mock_node.create_address(),
                       *ANY_PORT)
    assert read_settings(assay)["nodes"] == [{"url": mock_node.url, "user": "me", "password": "SECRET"}]
    assert stat.S_IMODE((assay.directory / "assay.json").stat().st_mode) == 0o600
    assert "SECRET" not in result.stdout + result.stderr


def test_init_prompts_for_coin_when_node_directory_is_ambiguous(assay, mock_node):
    create_node_directory(assay, ".bitcoin", f"rpcport={mock_node.port}")
    assert "--coin" in assay.run("init", expected_status=2).stderr
    result = assay.run("init", *ANY_PORT, input=f"bitcoin\n{mock_node.create_address()}\n")
    assert "bitcoin-cash or bitcoin" in result.stderr or "bitcoin or bitcoin-cash" in result.stderr
    assert read_settings(assay)["coin"] == "bitcoin"


def test_init_overwrites_file_only_with_force(assay, mock_node):
    first_address, second_address = mock_node.create_address(), mock_node.create_address()
    run_init(assay, mock_node, first_address)
    assert "--force" in run_init(assay, mock_node, second_address, expected_status=2).stderr
    assert read_settings(assay)["payout"]["address"] == first_address
    run_init(assay, mock_node, second_address, "--force")
    assert read_settings(assay)["payout"]["address"] == second_address


def test_failed_check_leaves_no_file_or_the_old_file(assay, mock_node):
    assert "bc1qmistyped" in run_init(assay, mock_node, "bc1qmistyped", expected_status=1).stdout
    assert not list(assay.directory.glob("*.json*"))
    run_init(assay, mock_node, mock_node.create_address())
    original = (assay.directory / "assay.json").read_bytes()
    assert "not written" in run_init(assay, mock_node, "oops", "--force", expected_status=1).stderr
    assert [path.read_bytes() for path in assay.directory.glob("*.json*")] == [original]


def test_no_check_writes_file_while_node_is_down(assay):
    result = assay.run("init", "--coin", "dash", "--node", f"a:b@{HOST}:{reserve_port()}", "--address", "X",
                       "--no-check")
    assert "assay check -c" in result.stderr and "Ready" not in result.stdout
    assert read_settings(assay)["payout"] == {"address": "X"}


def test_init_adopts_existing_ledger_only_on_request(assay, mock_node):
    pool = assay.start_pool(mock_node, data_dir=None)
    pool.stop()
    directory, address = str(assay.home / ".local/state/assay/bitcoin"), mock_node.create_address()
    result = run_init(assay, mock_node, address, "--mode", "pplns", expected_status=2)
    assert f"{directory} already has a ledger" in result.stderr and not (assay.directory / "assay.json").exists()
    run_init(assay, mock_node, address, "--data-dir", directory)
    run_init(assay, mock_node, address, "--force")
    assert read_settings(assay)["data_dir"] == directory
    run_init(assay, mock_node, mock_node.create_address(), "--force", expected_status=2)


def test_two_new_pools_get_separate_directories(assay, mock_node):
    for name in "first.json", "second.json":
        run_init(assay, mock_node, mock_node.create_address(), "-c", name)
    assert read_settings(assay, "first.json")["data_dir"] != read_settings(assay, "second.json")["data_dir"]


@pytest.mark.parametrize("options, expected_error", [
    (["--coin", "litcoin"], 'did you mean "litecoin"'),
    (["--coin", "dash", "--node-dir", "nowhere"], "found no dash node in nowhere"),
    (["--coin", "dash", "--node", "a:b@127.0.0.1:1"], "--address"),
    (["--coin", "dynamo", "--node", "a:b@127.0.0.1:1", "--address", "a", "--mode", "pplns"], "use solo"),
    (["--coin", "dash", "--node", "a:b@127.0.0.1:1", "--address", "a", "-c", "missing/pool.json"], "cannot write"),
])
def test_init_writes_no_file_after_error(assay, options, expected_error):
    assert expected_error in assay.run("init", *options, expected_status=2).stderr
    assert not list(assay.directory.glob("*.json*"))
