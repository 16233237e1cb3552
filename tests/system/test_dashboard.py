"""The dashboard and the members' pages, rendered in headless Chromium."""

import contextlib
import re
import time

import pytest
from selenium.webdriver.common.keys import Keys

from harness.browser import DESKTOP_SIZE, PHONE_SIZE, Browser, PasswordPrompt
from harness.ckpool import Ckpool, PeerPoolNode
from harness.mock_node import EASY_NBITS
from harness.mock_server import RpcResult
from harness.pplns_pool import start_pool_with_members
from harness.process import HOST, wait_until
from harness.v2_miner import make_v2_listener
from harness.web import MEMBER_SETTINGS, get_member_url, start_nginx


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.get_log("browser")
    chromium.resize_viewport(*DESKTOP_SIZE)
    yield chromium
    chromium.get("about:blank")  # or the page would go on polling


def check_page_is_clean(browser, width=DESKTOP_SIZE[0]):
    assert not any(word in browser.get_text("body") for word in ("NaN", "undefined", "null", "Infinity"))
    assert browser.evaluate_on_element("html", "scrollWidth") <= width
    assert browser.get_log("browser") == []


def test_pages_track_a_real_node_from_idle_to_a_rejected_block(assay, litecoind, connect_miner, browser):
    pool = assay.start_pool(litecoind, payout={"mode": "pplns"}, **MEMBER_SETTINGS)
    browser.get(pool.url)
    browser.wait_for_text("#working", "Ready, and waiting for miners")
    browser.wait_for_text("#paying", "Yes, 50 LTC to the finder")
    browser.wait_for_text("#connecting", pool.stratum_url)
    assert browser.evaluate_on_element("#statistics", "getBoundingClientRect().bottom") < DESKTOP_SIZE[1]

    address = litecoind.create_address()
    miner = connect_miner(pool, f"{address}.rig")
    miner.mine_share()
    paying_block = miner.mine_block()
    litecoind.call_rpc("setmocktime", int(time.time()) - 3600)
    early_block = miner.find_block(ntime=miner.job.ntime + 6000)
    miner.submit(early_block)
    pool.wait_for_log("time-too-new")
    litecoind.generate_blocks(7)
    pool.wait_for_block(early_block.block_id, "rejected")
    browser.wait_for_text("#working", "Yes, mining at")
    browser.wait_for_text("#blocks tbody tr", "rejected", "time-too-new", "not paid")
    browser.wait_for_text("#window", "100%")
    browser.type_keys("#address", f"litecoin:{address.upper()}", Keys.ENTER)
    browser.wait_for_text("#paying", "Whoever finds the block")
    check_page_is_clean(browser)

    browser.resize_viewport(*PHONE_SIZE)
    browser.get(f"{get_member_url(pool)}/{address.upper()}")
    browser.wait_for_text("#blocks", "2 blocks, which paid 50 LTC", "50.00000000 LTC", "not paid",
                          paying_block.block_id)
    browser.wait_for_text("#paying", "Yes, 50 LTC", "Balance")
    browser.wait_for_text("#statistics", "100%", "Its rejected shares")
    assert browser.get_texts("#workers tbody b") == ["rig"] and HOST not in browser.get_text("#workers")
    browser.tap_center(".plot")
    wait_until(lambda: "on average" not in browser.evaluate_on_element(".plot", "ariaValueText"))
    check_page_is_clean(browser, PHONE_SIZE[0])
    browser.type_keys("#address", "notanaddress", Keys.ENTER)
    browser.wait_for_text("#lookup", "Invalid address")
    assert not browser.get_text("#connecting")
    browser.type_keys("#address", litecoind.create_address(), Keys.ENTER)
    browser.wait_for_text("#lookup", "Unknown address")

    litecoind.kill()
    browser.wait_for_text("#working", "No, miners cannot earn here", "The node gives no work")
    assert "Yes" not in browser.get_text("#paying")
    browser.execute_script("scrollTo(0, 1000)")
    pool.stop()
    browser.wait_for_text("[role=alert]", "The pool does not answer")
    assert 0 <= browser.evaluate_on_element("[role=alert]", "getBoundingClientRect().top") < PHONE_SIZE[1]


def test_password_prompt_works_through_nginx_and_errors_name_their_cause(assay, mock_node, processes, cleanup, browser):
    mock_node.inject_fault(RpcResult("bad-cb-amount"), "proposal")
    pool = assay.start_pool(mock_node, http={"listen": f"{HOST}:0", "password": "a-long-password", "proxies": [HOST]},
                            stratum=[make_v2_listener()])
    url = start_nginx(processes, pool=pool.url)
    prompt = cleanup.enter_context(contextlib.closing(PasswordPrompt(browser, "mistyped", "a-long-password")))
    browser.get(f"{url}/pool/#span=week")
    browser.wait_for_text("#paying", "No, the block would be invalid", "bad-cb-amount")
    browser.wait_for_text("#working", "No, miners cannot earn here")
    browser.wait_for_text("[role=alert]", "Span must be hour, day or month")
    assert prompt.count == 2
    assert re.search(rf"stratum2\+tcp://{HOST}:{pool.listeners[0][1]}/(\w{{50,}}).*Authority key\s+\1",
                     browser.get_text("#connecting"), re.DOTALL)

    pool.settings["http"]["password"] = "another password"
    pool.reload()
    browser.wait_for_text("[role=alert]", "The password has changed")


def test_omitted_members_are_listed_with_reason_and_balance(assay, start_mock_node, connect_miner, browser):
    pool, _ = start_pool_with_members(assay, start_mock_node(nbits=EASY_NBITS), connect_miner, 30)
    coinbases = pool.fetch_api("omitted")
    default = next(coinbase for coinbase in coinbases if coinbase["default"])
    member = default["payments"][0]
    browser.resize_viewport(*PHONE_SIZE)
    browser.get(pool.url)
    browser.wait_for_text("#working", f"{default['omitted_addresses']} members are omitted from the coinbase")
    browser.wait_for_text("#paying", f"It omits {default['omitted_addresses']} more")
    browser.wait_for_text("#omitted tbody tr", member["address"], "does not fit", f"{member['carried'] / 1e8:.8f} BTC")
    browser.wait_for_text("#window", "A negative balance")
    check_page_is_clean(browser, PHONE_SIZE[0])
    browser.type_keys("#omitted .tabs a", Keys.ENTER)
    browser.wait_for_text("#omitted", f"omits {coinbases[0]['omitted_addresses']}.")
    browser.type_keys("#address", member["address"], Keys.ENTER)
    browser.wait_for_text("#paying", "Not this block", "does not fit in the coinbase")

    pool.wait_for_block(connect_miner(pool, "finder").mine_block().block_id)
    pool.run("admin", "settle", member["address"], "0.00000123")
    browser.wait_for_text("#adjustments", "Balance paid by the operator", "0.00000123 BTC")
    browser.wait_for_text("#paying", "A balance is earned but unpaid")


def test_proxy_names_the_paid_account_and_each_upstream_has_its_own_counts(assay, mock_node, connect_miner, browser):
    upstreams = [assay.start_pool(mock_node) for _ in range(2)]
    proxy = assay.start_pool(coin="bitcoin", upstream=[{"url": upstream.stratum_url, "user": f"account{index}"}
                                                       for index, upstream in enumerate(upstreams)])
    proxy.wait_for_work("upstream")
    miner = connect_miner(proxy, "rig")
    for _ in range(3):
        miner.mine_share()
    browser.get(proxy.url)
    for selector in "#paying", "#connecting":
        browser.wait_for_text(selector, f"“account0” at {upstreams[0].stratum_url}")
    browser.wait_for_text("#upstream li:has(.ok)", "It accepted 3,")

    upstreams[0].stop()
    browser.wait_for_text("#paying", f"“account1” at {upstreams[1].stratum_url}")
    browser.wait_for_text("#upstream li:has(.error)", "failed", "It accepted 3,")
    browser.wait_for_text("#upstream li:has(.ok)", "in use", "It accepted 0,")
    assert {'assay_upstream_shares_total{verdict="accepted"} 3', 'assay_upstream_accepted_total{upstream="0"} 3',
            'assay_upstream_accepted_total{upstream="1"} 0'} <= set(proxy.fetch_text("/metrics").splitlines())
    check_page_is_clean(browser)


def test_proxy_page_follows_ckpool(assay, processes, cleanup, connect_miner, request):
    node = cleanup.enter_context(contextlib.closing(PeerPoolNode()))
    ckpool, user = Ckpool(processes, node, 2**-20), node.create_address()
    proxy = assay.start_pool(coin="bitcoin", upstream=[{"url": ckpool.url, "user": user}],
                             stratum=[{"listen": f"{HOST}:0"}])
    proxy.wait_for_work("upstream")
    connect_miner(proxy, "rig").mine_share()
    browser = request.getfixturevalue("browser")  # not before ckpool's absence has skipped the test
    browser.get(proxy.url)
    browser.wait_for_text("#paying", user)
    browser.wait_for_text("#upstream", "It accepted 1,")
    browser.wait_for_text("#working", "Yes, mining at")
    ckpool.process.kill()
    browser.wait_for_text("#working", "No, miners cannot earn here", ckpool.url)


def test_failing_device_is_named_with_its_reason(assay, mock_node, connect_miner, faulty_devices, browser):
    pool = assay.create_pool(mock_node, validator={"device": "opencl:0"}).start(env=faulty_devices.env)
    pool.wait_for_device_state("ready")
    miner = connect_miner(pool, "rig")
    faulty_devices.inject_fault("fail")
    miner.mine_share()
    browser.get(pool.url)
    browser.wait_for_text("#working", "1 device is retired", "opencl:0", "The CPU does its work")
    browser.wait_for_text("#devices li:has(.error)", "opencl:0", "retired")


def test_auxiliary_chain_is_shown_to_operator_and_member(assay, bitcoind, namecoind, connect_miner, browser):
    address = namecoind.create_address()
    pool = assay.start_pool(bitcoind, auxiliary=[{"name": "namecoin", "node": namecoind.settings, "address": address}])
    browser.get(pool.url)
    browser.wait_for_text("#auxiliary", address)
    connect_miner(pool, "rig").mine_block()
    browser.wait_for_text("#blocks", "namecoin", "NMC")
    browser.type_keys("#address", pool.address, Keys.ENTER)
    browser.wait_for_text("#chains", "Namecoin", address, "NMC")


def test_worker_list_finds_failing_rigs_and_keeps_focus_scroll_and_history(assay, mock_node, connect_miner, browser):
    pool = assay.start_pool(mock_node)
    markup = "<img src=x onerror=alert(1)>" + "-w" * 60
    similar_names = [f"warehouse-north-rack-{index}-shelf-four-left" for index in (1, 2)]
    for name in [markup, *similar_names, *(f"rig{index}" for index in range(30))]:
        connect_miner(pool, name)
    miners = [connect_miner(pool, f"{mock_node.create_address()}.{name}") for name in ("first", "second")]
    miners[0].mine_share()
    refused_name = f"{mock_node.create_address()[:-1]}b.typo"
    connect_miner(pool).authorize(refused_name)
    browser.resize_viewport(*PHONE_SIZE)
    browser.get(f"{pool.url}/#sort=accepted")

    def wait_for_rows(*expected_names):
        wait_until(lambda: tuple(browser.get_texts("#workers tbody b"))[:len(expected_names)] == expected_names)

    wait_for_rows("first", markup)
    assert browser.evaluate_on_element("#workers img", "src") is None
    check_page_is_clean(browser, PHONE_SIZE[0])
    browser.evaluate_on_element("#workers tbody a", "focus()")
    for _ in range(2):
        miners[1].mine_share()
    wait_for_rows("second", "first")
    assert browser.switch_to.active_element.get_attribute("textContent") == miners[0].user.partition(".")[0]

    scroll_position = browser.execute_script("scrollTo(0, 2000); return scrollY")
    browser.click_link("#workers .pager", "Last")
    browser.wait_for_text("#workers .pager", "31–36 of 36")
    assert set(similar_names) <= set(browser.get_texts("#workers tbody b"))
    browser.back()
    browser.wait_for_text("#workers .pager", "1–15 of 36")
    assert browser.execute_script("return scrollY") == scroll_position

    browser.click_link("#working", "Show 1 failing")
    wait_for_rows(refused_name)
    browser.wait_for_text("#workers tbody", "refused", "not a valid")
    browser.click_link("#workers .tabs", "All")
    wait_for_rows("second")
    browser.click_link("#workers thead", "Worker")
    wait_for_rows(markup, "first")
    browser.click_link("#workers thead", "Worker")
    wait_for_rows(*reversed(similar_names))
    browser.type_keys("#search", "fir")
    wait_for_rows("first")
    browser.switch_to.active_element.send_keys("st ")  # the input keeps the focus across a re-render
    browser.type_keys("#workers tbody a", Keys.ENTER)
    browser.wait_for_text("#page-title", "The whole pool")
    for expected_search in "first ", "":
        browser.back()
        wait_until(lambda: browser.evaluate_on_element("#search", "value") == expected_search
                   and "whole pool" not in browser.get_text("#page-title"))
    browser.type_keys(".plot", Keys.ARROW_LEFT)
    selected_index = int(browser.evaluate_on_element(".plot", "ariaValueNow"))
    assert selected_index == int(browser.evaluate_on_element(".plot", "ariaValueMax")) - 1
