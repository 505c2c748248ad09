"""An AppView on loopback that serves a planted network, and has the faults that a test asks for."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.bluesky.planted import HIDDEN


class AppView:
    """`fault(call number, method, query)` may give a reply of its own: a status, a body and headers."""

    def __init__(self, network):
        self.network = network
        self.fault = lambda number, method, query: None
        self.calls = []  # time, method, query and user agent
        self.suspended = set()
        self.page_size = 20

    def profile(self, name, detailed):
        account = self.network.accounts[name]
        profile = {"did": f"did:plc:{name}", "handle": f"{name}.test", "description": account["bio"], "avatar": "x"}
        profile["labels"] = [{"val": HIDDEN}] if account["hidden"] else []
        counts = {"followersCount": len(self.network.followers(name)), "postsCount": len(account["posts"])}
        return profile | counts if detailed else profile

    def page(self, key, items, query):
        start = int(query.get("cursor", [0])[0])
        end = start + self.page_size
        return 200, {key: items[start:end]} | ({"cursor": str(end)} if end < len(items) else {})

    def answer(self, method, query):
        if method == "getProfiles":
            return 200, {"profiles": [self.profile(name_of(actor), True) for actor in query["actors"]]}
        if method == "getStarterPack":
            return 200, {"starterPack": {"record": {"list": "at://did:plc:m00x/app.bsky.graph.list/all"}}}
        if method == "getList":
            return self.page("items", [{"subject": self.profile(name, False)} for name in self.network.parties], query)
        name = name_of(query["actor"][0])
        if name in self.suspended:
            return 400, {"error": "AccountTakedown", "message": "Account has been suspended"}
        if name not in self.network.accounts:
            return 400, {"error": "InvalidRequest", "message": f"Actor not found: {name}"}
        if method == "getProfile":
            return 200, self.profile(name, True)
        if method == "getFollowers":
            return self.page("followers", [self.profile(fan, False) for fan in self.network.followers(name)], query)
        author = self.profile(name, False)
        posts = enumerate(self.network.accounts[name]["posts"])
        feed = [{"post": {"uri": f"at://{name}/{k}", "author": author, "record": record}} for k, record in posts]
        return self.page("feed", feed, query)

    def asked(self, method):
        return [query for _, name, query, _ in self.calls if name == method]


def name_of(actor):
    return actor.removeprefix("did:plc:").removesuffix(".test")


@contextmanager
def serving(view):
    """Gives the address."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            address = urlsplit(self.path)
            method, query = address.path.rpartition(".")[2], parse_qs(address.query)
            with lock:
                view.calls.append((time.time(), method, query, self.headers["User-Agent"]))
                number = len(view.calls)
            status, body, *headers = view.fault(number, method, query) or view.answer(method, query)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):  # the client gave up, or was killed
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **dict(*headers)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    lock = threading.Lock()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
