"""Headless Chromium, which can resolve only the loopback address."""

import itertools
import json
import shutil
import threading
import urllib.request

import trio
import trio_websocket
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .process import HOST, wait_until

DESKTOP_SIZE, PHONE_SIZE = (1280, 720), (360, 740)


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-proxy-server",
                         f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"):
            options.add_argument(argument)
        options.accept_insecure_certs = True
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        super().__init__(service=Service(shutil.which("chromedriver")), options=options)

    def resize_viewport(self, width, height):
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                             {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})

    def evaluate_on_element(self, selector, expression):
        return self.execute_script(f"return document.querySelector(arguments[0])?.{expression}", selector)

    def get_text(self, selector):
        """Return the text that is rendered, so none that a style hides."""
        return self.evaluate_on_element(selector, "innerText") or ""

    def get_texts(self, selector):
        return self.execute_script("return [...document.querySelectorAll(arguments[0])].map(node => node.innerText)",
                                   selector)

    def wait_for_text(self, selector, *expected_texts):
        wait_until(lambda: all(text in self.get_text(selector) for text in expected_texts),
                   f"{selector} to contain {expected_texts}")

    def type_keys(self, selector, *keys):
        self.find_element(By.CSS_SELECTOR, selector).send_keys(*keys)

    def click_link(self, selector, text):
        """Click without scrolling to the link."""
        self.execute_script("[...document.querySelectorAll(`${arguments[0]} a`)]"
                            ".find(link => link.innerText.startsWith(arguments[1])).click()", selector, text)

    def tap_center(self, selector):
        self.evaluate_on_element(selector, "scrollIntoView({block: 'center'})")
        box = self.evaluate_on_element(selector, "getBoundingClientRect().toJSON()")
        point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [point]})
        self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


class PasswordPrompt:
    """Answers the browser's password prompts with `passwords` in turn, and then cancels them. Counts them in `count`.

    Chromium raises Fetch.authRequired where it would show its dialog, and caches the answer as it does a typed one."""

    def __init__(self, browser, *passwords):
        address = browser.capabilities["goog:chromeOptions"]["debuggerAddress"].replace("localhost", HOST)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/json") as response:
            [tab] = [tab for tab in json.load(response) if tab["id"] in browser.current_window_handle]
        self.passwords, self.count = list(passwords), 0
        self.is_enabled = self.is_closed = False
        self.thread = threading.Thread(target=trio.run, args=[self.handle_events, tab["webSocketDebuggerUrl"]])
        self.thread.start()
        wait_until(lambda: self.is_enabled, "Chromium to enable Fetch")

    def close(self):
        self.is_closed = True
        self.thread.join()

    def make_command(self, method=None, params=None, **_reply):
        """Return the method and the parameters that answer an event, or None for a reply."""
        self.is_enabled = True
        if method == "Fetch.requestPaused":
            return "Fetch.continueRequest", {"requestId": params["requestId"]}
        if method == "Fetch.authRequired":
            self.count += 1
            answer = {"response": "ProvideCredentials", "username": "me", "password": self.passwords.pop(0)} \
                if self.passwords else {"response": "CancelAuth"}
            return "Fetch.continueWithAuth", {"requestId": params["requestId"], "authChallengeResponse": answer}

    async def handle_events(self, url):
        command, command_ids = ("Fetch.enable", {"handleAuthRequests": True}), itertools.count()
        async with trio_websocket.open_websocket_url(url) as socket:
            while not self.is_closed:
                if command:
                    await socket.send_message(
                        json.dumps({"id": next(command_ids), "method": command[0], "params": command[1]}))
                command = None
                with trio.move_on_after(0.2):
                    command = self.make_command(**json.loads(await socket.get_message()))
