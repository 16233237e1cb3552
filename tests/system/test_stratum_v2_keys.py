"""The Stratum V2 authority key: its file, its backup, and where its public half is shown."""

import json
import shutil
import stat

from harness import noise
from harness.assay import make_listener
from harness.process import reserve_port
from harness.v2_miner import connect_v2_miner, get_logged_key, get_logged_url, make_v2_listener


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_key_is_private_and_survives_restart_and_restore(assay, mock_node, cleanup, tmp_path):
    pool = assay.create_pool(mock_node, stratum=[make_listener(), make_v2_listener(port=reserve_port())])
    assert json.loads(pool.run("check", "--json").stdout)["authority_key"] is None
    assert not pool.data_directory.exists()

    key, path = get_logged_key(pool.start()), pool.data_directory / "authority.key"
    secret, check = path.read_text().strip(), pool.run("check", "--json").stdout
    assert noise.multiply_point(noise.GENERATOR_X, int(secret, 16))[0] == noise.parse_authority_key(key)
    assert get_mode(path) == 0o600 and json.loads(check)["authority_key"] == key and get_logged_url(pool)[0] in check
    assert pool.get_status()["authority_key"] == key
    assert secret not in pool.log + check + pool.fetch_text("/api/v1/status") + pool.fetch_text("/metrics")

    pool.run("backup", tmp_path / "backup")
    pool.stop()
    shutil.rmtree(pool.data_directory)
    pool.run("restore", tmp_path / "backup")
    assert get_mode(path) == 0o600

    path.write_text(f"\ufeff{secret.upper()} \r\n", encoding="utf-8")
    path.chmod(0o644)
    assert get_logged_key(pool.start()) == key and get_mode(path) == 0o600
    connect_v2_miner(cleanup, pool).open_channel("rig").mine_share()


def test_damaged_key_is_never_replaced_and_stops_only_a_v2_pool(assay, mock_node, connect_miner):
    pool = assay.create_pool(mock_node, stratum=[make_v2_listener()])
    pool.data_directory.mkdir()
    path, damaged = pool.data_directory / "authority.key", "5e" * 31
    path.write_text(damaged)
    for result in pool.run("serve", expected_status=2), pool.run("check", expected_status=1):
        output = result.stdout + result.stderr
        assert f"{path} is not a key" in output and damaged not in output

    pool.settings["stratum"] = [make_listener()]
    connect_miner(pool.start(), "rig").mine_share()
    pool.settings["stratum"] = [make_v2_listener()]
    pool.write_settings()
    assert "is not a key" in pool.run("reload", expected_status=None).stderr
    assert path.read_text() == damaged


def test_v2_is_refused_with_tls_and_with_dynamo(assay, mock_node):
    with_tls = make_v2_listener(tls_certificate="pool.crt", tls_key="pool.key")
    for settings, message in ({"stratum": [with_tls]}, "cannot have TLS"), \
            ({"stratum": [make_v2_listener()], "coin": "dynamo"}, "cannot be v2"):
        assert message in assay.create_pool(mock_node, **settings).run("check", expected_status=2).stderr
