"""A package index on loopback that serves its working folder to those who give a token: `private_index.py PORT`.

Its pages follow PEP 503, and it asks for a password as RFC 7617 says. It knows the tokens only by their digests, in
the file `digests`, so that it can run on a builder without putting them there.
"""

import base64
import hashlib
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        token = login.partition(":")[2] or self.path.partition("?access=")[2]
        if hashlib.sha256(token.encode()).hexdigest() in Path(self.directory, "digests").read_text().split():
            return super().send_head()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="index"')
        self.send_header("Content-Length", "0")
        self.end_headers()
        return None

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
