"""A proxy in front of the local cloud that records calls and injects faults."""

import http.client
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from bakery.local.protocol import action_name

LOSE_REPLY = object()


@dataclass
class Call:
    service: str
    region: str
    action: str
    path: str
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    def error(self, code, status=400):
        if self.service in ("ssm", "pricing", "servicequotas"):
            return status, f'{{"__type": "{code}", "message": "injected"}}'
        error = f"<Error><Code>{code}</Code><Message>injected</Message></Error>"
        wrapped = {"ec2": f"<Response><Errors>{error}</Errors></Response>", "s3": error}
        return status, wrapped.get(self.service, f"<ErrorResponse>{error}</ErrorResponse>")


class Proxy:
    """`fault(call)` gives None to pass a call on, `call.error(...)` to refuse it, or LOSE_REPLY."""

    def __init__(self, project, fault=lambda call: None):
        self.calls, self.fault = [], fault
        variables, proxy = project.variables(), self
        upstream = urlsplit(variables["AWS_ENDPOINT_URL"]).netloc

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                region, service = re.search(r"/\d{8}/([\w-]+)/([\w-]+)/", self.headers["Authorization"]).groups()
                action = action_name(service, self.command, self.path, self.headers.get("X-Amz-Target", ""), body)
                proxy.calls.append(call := Call(service, region, action, self.path, body))
                verdict = proxy.fault(call)
                if verdict is None or verdict is LOSE_REPLY:
                    connection = http.client.HTTPConnection(upstream)
                    connection.request(self.command, self.path, body, dict(self.headers))  # Host stays: it is signed
                    reply = connection.getresponse()
                    status, headers, content = reply.status, reply.getheaders(), reply.read()
                else:
                    status, headers, content = verdict[0], [], verdict[1].encode()
                self.close_connection = True
                if verdict is not LOSE_REPLY:
                    self.send_response_only(status)
                    for name, value in (
                        dict(headers) | {"Content-Length": len(content), "Connection": "close"}
                    ).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(content * (self.command != "HEAD"))

            do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = answer

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None  # a client that was killed on purpose
        # As a shell with `bakery local env`, and without --local.
        self.env = variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server.server_port}", "BAKERY_LOCAL": "0"}

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def count(self, action):
        return sum(call.action == action for call in self.calls)
