"""A headless Chromium, driven over its debugging pipe."""

import json
import subprocess
import time
from itertools import count

_FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--remote-debugging-pipe"]
# Nothing may leave this machine.
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
# Chromium reads commands from descriptor 3, and answers on 4.
_WITH_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]


class Chromium:
    """One tab. `errors` has what its scripts threw, and what its content security policy refused."""

    def __init__(self, program, profile):
        command = [*_WITH_PIPES, program, *_FLAGS, *_OFFLINE, f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids, self._unread, self._session, self.errors = count(1), b"", {}, []
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.send(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has ended"
            self._unread += chunk
        data, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(data)
        if message.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.errors.append(message["params"])
        return message

    def send(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            pass
        assert "error" not in message, message
        return message["result"]

    def _load(self, method, **params):
        self.send(method, **params)
        while self._receive().get("method") != "Page.loadEventFired":
            pass

    def open(self, url):
        self._load("Page.navigate", url="about:blank")  # or a change after the # alone would load nothing
        self._load("Page.navigate", url=url)

    def reload(self):
        self._load("Page.reload")

    def look_like(self, width, height, scheme):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def value(self, script):
        found = self.send("Runtime.evaluate", expression=script, returnByValue=True, userGesture=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def wait_for(self, script):
        deadline = time.monotonic() + 30
        while not self.value(script):
            assert time.monotonic() < deadline, script
            time.sleep(0.02)

    def close(self):
        self._process.stdin.close()  # Chromium then ends, with its helper processes
        self._process.wait(60)
        self._process.stdout.close()
