"""Drives Debian's Firefox through WebDriver BiDi, which Playwright does only for builds of its own."""

import json
import re
import subprocess

from websockets.sync.client import connect


def in_firefox(address, script, profile, width):
    """The text that a script gives on a page."""
    command = ["firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as firefox:
        try:
            server = next(found for line in firefox.stderr if (found := re.search(r"ws://\S+", line)))[0]
            with connect(f"{server}/session", proxy=None) as socket:

                def call(method, **parameters):
                    socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
                    reply = json.loads(socket.recv(120))
                    assert reply["type"] == "success", reply
                    return reply["result"]

                call("session.new", capabilities={})
                tab = call("browsingContext.create", type="tab")["context"]
                call("browsingContext.setViewport", context=tab, viewport={"width": width, "height": 640})
                call("browsingContext.navigate", context=tab, url=address, wait="complete")
                outcome = call("script.evaluate", expression=script, target={"context": tab}, awaitPromise=False)
                assert outcome["type"] == "success", outcome
                return outcome["result"]["value"]
        finally:
            firefox.terminate()
