"""Reports for a tax year: filters, the coinbase txid, the time of maturity, fees, and decimal commas."""

import calendar
import csv
import decimal
import io
import json
import sqlite3

from harness.mock_node import EASY_NBITS

NEW_YEAR = calendar.timegm((2026, 1, 1, 0, 0, 0))


def test_payments_match_the_coinbase_of_a_real_node(assay, litecoind, connect_miner):
    pool = assay.start_pool(litecoind, payout={"fee_percent": 2})
    address = litecoind.create_address()
    block_id = connect_miner(pool, f"{address}.größe").mine_block().block_id
    pool.wait_for_block(block_id)
    pool.stop()
    litecoind.generate_blocks(130)
    pool.start().wait_for_block(block_id, "mature")
    block = litecoind.call_rpc("getblock", block_id, 2)
    maturing_block = litecoind.call_rpc("getblockheader", litecoind.call_rpc("getblockhash", block["height"] + 99))
    coinbase = block["tx"][0]
    assert [(row["address"], row["amount"], row["is_fee"], row["coinbase_txid"], row["mature_time"])
            for row in pool.get_report("payments")] == \
        [(address, 4_900_000_000, False, coinbase["txid"], maturing_block["time"]),
         (pool.address, 100_000_000, True, coinbase["txid"], maturing_block["time"])]

    text = pool.run("report", "blocks", "--decimal-comma").stdout
    assert text.startswith("\ufefftime;chain;")
    [row] = csv.DictReader(io.StringIO(text), delimiter=";")
    assert (row["paid"], row["worker"]) == ("50,00000000", f"{address}.größe")
    rows = csv.DictReader(io.StringIO(pool.run("report", "payments", "--csv").stdout))
    assert sum(decimal.Decimal(row["amount"]) for row in rows) == sum(output["value"] for output in coinbase["vout"])


def test_filters_select_rows_by_date_address_and_status(assay, start_mock_node, connect_miner):
    node = start_mock_node(nbits=EASY_NBITS)
    pool = assay.start_pool(node)
    addresses = [node.create_address() for _ in range(4)]
    block_ids = [pool.wait_for_block(connect_miner(pool, address).mine_block().block_id)["hash"]
                 for address in addresses]
    node.reorganize_chain()
    pool.wait_for_block(block_ids[3], "orphaned")
    pool.stop()
    database = sqlite3.connect(pool.data_directory / "ledger.db", isolation_level=None)
    for number, time in enumerate([NEW_YEAR - 0.5, NEW_YEAR, NEW_YEAR + 365 * 86400 - 0.5, NEW_YEAR + 365 * 86400], 1):
        database.execute("UPDATE block SET time = ?, checksum = NULL WHERE number = ?", [time, number])
    database.execute("UPDATE block SET status = 'mature', mature_time = ? WHERE number = 1", [NEW_YEAR + 86400])
    database.close()

    for arguments, expected in [
        ("payments --year 2026 --chain bitcoin", [2, 1]),
        ("blocks --from 2025-12 --to 2025-12-31", [0]),
        ("payments --from 2026-01-01T01:00+01:00 --to 2026-12-31T23:59Z", [2, 1]),
        ("blocks --year 2026 --local-time", [1, 0]),
        ("payments --year 2026 --by-maturity", [0]),
        ("payments --status orphaned,Mature", [3, 0]),
        (f"payments --address bitcoin:{addresses[1].upper()}", [1]),
        (f"blocks --address {addresses[2]}", [2]),
    ]:
        result = pool.run("report", "--json", *arguments.split(), env={"TZ": "CET-1"})
        assert [block_ids.index(row["hash"]) for row in json.loads(result.stdout)] == expected, arguments
    for arguments, expected in [
        ("payments --from 01/02/2026", "2026-04-06"), ("payments --to 2026-02-30", "--to"),
        ("payments --year 26", "--year"), ("payments --from 2027 --to 2026", "after"),
        ("payments --status paid", "mature"), ("workers --year 2026", "does not apply"),
    ]:
        result = pool.run("report", *arguments.split(), expected_status=2)
        assert expected in result.stderr and not result.stdout
    assert "does not have the address" in pool.run("report", "payments", "--address", "oops").stderr
