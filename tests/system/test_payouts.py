"""PPLNS on a real node, checked against an independent implementation of the rule in docs/payouts.md."""

import collections
import itertools
import random
from fractions import Fraction

from harness.assay import make_listener

SUBSIDY, DUST = 5_000_000_000, 5460


def to_work_units(difficulty):
    return int(Fraction(difficulty) * 2**64)


def compute_window_work(shares, block):
    counted = [share for share in shares if share["slice"] and share["number"] <= block["last_share"]]
    remaining_work, work = to_work_units(block["window"]), collections.Counter()
    for _, slice_shares in itertools.groupby(reversed(counted), key=lambda share: share["slice"]):
        slice_work = collections.Counter()
        for share in slice_shares:
            slice_work[share["address"]] += to_work_units(share["difficulty"])
        included_work = min(remaining_work, slice_work.total())
        work.update({address: included_work * address_work // slice_work.total()
                     for address, address_work in slice_work.items()})
        remaining_work -= included_work
    return +work


def apportion_amount(amount, weights):
    """Split `amount` in proportion to `weights` by the largest remainder method. Ties follow the order of `weights`."""
    total_weight = sum(weights.values())
    portions = {address: amount * weight // total_weight for address, weight in weights.items()}
    by_remainder = sorted(weights, key=lambda address: -(amount * weights[address] % total_weight))
    for address in by_remainder[:amount - sum(portions.values())]:
        portions[address] += 1
    return portions


def sort_by_script(node, values):
    return dict(sorted(values.items(), key=lambda item: (len(node.scripts[item[0]]), node.scripts[item[0]])))


class PayoutModel:
    """The split algorithm, for active members with scripts of one size whose dues are not positive dust."""

    def __init__(self, node):
        self.node, self.balances, self.queue_heights = node, collections.Counter(), collections.Counter()

    def add_block(self, height, work, output_count):
        """Return each paid address's amount, and update the balances and the queue."""
        work, balances = sort_by_script(self.node, work), self.balances
        earned = apportion_amount(SUBSIDY, work)
        due = {address: earned[address] + balances[address] for address in work}
        queue = sorted((address for address in work if balances[address] > 0),
                       key=lambda address: (self.queue_heights[address], -balances[address]))
        by_due = sorted((address for address in work if due[address] > 0), key=lambda address: -due[address])
        paid = collections.Counter()
        for address in list(dict.fromkeys(queue[:output_count // 2] + by_due))[:output_count]:
            if SUBSIDY - paid.total() >= DUST:
                paid[address] = min(max(balances[address], DUST), SUBSIDY - paid.total())
        unpaid = {address: due[address] - paid[address] for address in work if address in paid}
        paid.update(apportion_amount(min(SUBSIDY - paid.total(), sum(unpaid.values())), unpaid))
        paid.update(apportion_amount(SUBSIDY - paid.total(), {address: work[address] for address in unpaid}))
        for address in work:
            if paid[address] >= min(balances[address], SUBSIDY) > 0 or balances[address] <= 0:
                self.queue_heights[address] = height
            balances[address] += earned[address] - paid[address]
        return paid

    def get_nonzero_balances(self):
        return {address: balance for address, balance in self.balances.items() if balance}


def get_reported_balances(pool):
    return {row["address"]: row["owed"] for row in pool.get_report("payouts") if row["owed"]}


def mine_block_on_new_job(pool, node, miner):
    """Mine a block, and return the amount that it pays each address according to `node`."""
    miner.wait_for_tip(node.generate_blocks()[0])
    pool.wait_for_block(miner.mine_block().block_id)
    block = node.get_block(node.height)
    return {address: amount for address, script in node.scripts.items() if (amount := block.get_amount_paid(script))}


def test_block_pays_pplns_window_exactly(assay, litecoind, connect_miner):
    # The window is 6.1e-5. A slice holds many small shares.
    # The large shares overflow the window, whose edge falls inside a slice.
    difficulties = [1e-8, 2.3e-8, 0.7e-8, 3.1e-6]
    pool = assay.start_pool(litecoind, payout={"mode": "pplns", "fee_percent": 1.5, "coinbase_bytes": 1000},
                            stratum=[make_listener(difficulty) for difficulty in difficulties])
    addresses = [litecoind.create_address(script_type) for script_type in ("bech32", "legacy", "p2sh", "bech32")]
    rng = random.Random(4)

    def connect_miners():
        return [connect_miner(pool, f"{address}.rig", listener_index=index) for index, address in enumerate(addresses)]

    def submit_shares(miners, large_share_count):
        for miner in rng.choices(miners[:3], k=120) + [miners[3]] * large_share_count:
            miner.mine_share()

    submit_shares(connect_miners(), 10)
    pool.kill()
    pool.start()
    miners = connect_miners()
    submit_shares(miners, 9)
    paid = mine_block_on_new_job(pool, litecoind, miners[0])

    block, shares = pool.get_report("blocks")[0], pool.get_report("shares")
    fee = SUBSIDY * 15 // 1000
    work = compute_window_work(shares, block)
    assert block["last_share"] == len(shares) - 1 and len(work) == 4
    submitted_work = sum(to_work_units(share["difficulty"]) for share in shares[:-1])
    assert to_work_units(block["window"]) - 3 <= work.total() < submitted_work
    assert work[addresses[3]] == 19 * to_work_units(difficulties[3])
    assert paid.pop(pool.address, 0) == fee
    assert paid == apportion_amount(SUBSIDY - fee, sort_by_script(litecoind, work))


def test_unpaid_balance_is_carried_reported_and_reverted_by_orphan(assay, litecoind, connect_miner):
    pool = assay.start_pool(litecoind, payout={"mode": "pplns", "coinbase_bytes": 200}, stratum=[make_listener(1e-7)])
    miners = [connect_miner(pool, f"{litecoind.create_address()}.rig") for _ in range(7)]
    for count, miner in enumerate(miners):
        for _ in range(count + 3):
            miner.mine_share()

    model, paid_addresses = PayoutModel(litecoind), set()
    while len(paid_addresses) < len(miners):
        previous_balances = model.get_nonzero_balances()
        paid = mine_block_on_new_job(pool, litecoind, miners[0])
        block = pool.get_report("blocks")[0]
        assert len(paid) == 2 and litecoind.height < 149
        assert paid == model.add_block(block["height"], compute_window_work(pool.get_report("shares"), block), 2)
        assert get_reported_balances(pool) == model.get_nonzero_balances() != {}
        paid_addresses |= paid.keys()
    assert {row["address"]: row["owed"] for row in pool.fetch_api("window")["payments"]} == model.balances

    litecoind.call_rpc("invalidateblock", block["hash"])
    litecoind.generate_blocks(2)
    pool.wait_for_block(block["hash"], "orphaned")
    assert get_reported_balances(pool) == previous_balances


def test_solo_shares_count_after_switch_to_pplns(assay, litecoind, connect_miner):
    pool = assay.start_pool(litecoind)
    solo_address, pplns_address = litecoind.create_address(), litecoind.create_address()
    miner = connect_miner(pool, solo_address)
    miner.mine_share()
    pool.stop()
    pool.settings["payout"]["mode"] = "pplns"
    pool.start()
    assert mine_block_on_new_job(pool, litecoind, connect_miner(pool, pplns_address)) == {solo_address: SUBSIDY}
