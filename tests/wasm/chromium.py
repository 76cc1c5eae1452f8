"""Drives a headless Chromium through its DevTools protocol, over a pair of pipes."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

OPTIONS = [
    "--headless",
    "--no-sandbox",  # which root cannot have. It opens only our own page
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1000,860",
    "--remote-debugging-pipe",
]


class Tab:
    def __init__(self, commands: BinaryIO, replies: BinaryIO) -> None:
        self.commands, self.replies = commands, replies
        self.unread = b""
        self.session: dict[str, str] = {}
        self.events: list[dict] = []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network", "Page"):
            self.call(f"{domain}.enable")

    def receive(self) -> dict:
        while b"\0" not in self.unread:
            more = self.replies.read(1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message

    def call(self, method: str, **parameters: object) -> dict:
        command = {"id": 1, "method": method, "params": parameters} | self.session
        self.commands.write(json.dumps(command).encode() + b"\0")
        while "id" not in (reply := self.receive()):
            pass
        assert "result" in reply, reply
        return reply["result"]

    def open(self, url: str) -> None:
        outcome = self.call("Page.navigate", url=url)
        assert "errorText" not in outcome, outcome
        self.wait_until("document.readyState == 'complete'")

    def evaluate(self, script: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, condition: str) -> None:
        self.evaluate(
            f"(async () => {{ while (!({condition})) await new Promise(requestAnimationFrame) }})()"
        )

    def click(self, selector: str, across: float = 0.5, down: float = 0.5) -> None:
        box = self.evaluate(
            f"document.querySelector('{selector}').getBoundingClientRect().toJSON()"
        )
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def happenings(self, *methods: str) -> list[dict]:
        return [event["params"] for event in self.events if event["method"] in methods]


@contextmanager
def chromium() -> Iterator[Tab]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # It reads commands from file 3, and writes to file 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        with subprocess.Popen(
            [*shell, "chromium", *OPTIONS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | {"XDG_CONFIG_HOME": profile, "XDG_CACHE_HOME": profile},
        ) as process:
            try:
                yield Tab(process.stdin, process.stdout)
            finally:
                process.terminate()
