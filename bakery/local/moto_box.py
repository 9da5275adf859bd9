"""moto as a black box: only HTTP goes in and out, and it is loaded on first use."""

import os
import threading
from collections.abc import Mapping
from typing import Any, cast

from werkzeug import Request, Response
from werkzeug.test import EnvironBuilder

from bakery.local.protocol import Caller


class Moto:
    """moto's server, called in this process."""

    def __init__(self) -> None:
        # moto is not thread-safe, and a conditional write must be atomic.
        self.lock = threading.RLock()
        self._apps: dict[str, Any] = {}

    def _app(self, service: str) -> Any:
        """moto's application for one service. Its own dispatcher would list moto's folders again for each request."""
        if service not in self._apps:
            os.environ.update(MOTO_EC2_LOAD_DEFAULT_AMIS="false", MOTO_ALLOW_NONEXISTENT_REGION="false")
            from moto.moto_server.werkzeug_app import create_backend_app

            self._apps[service] = create_backend_app(cast(Any, service))
        return self._apps[service]

    def send(
        self,
        caller: Caller,
        service: str,
        method: str = "POST",
        path: str = "/",
        query: str = "",
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
    ) -> Response:
        """Make a request of our own, as `caller`."""
        environ = EnvironBuilder(
            path, "http://127.0.0.1", query, method, headers=list((headers or {}).items()), data=body
        ).get_environ()
        # moto takes the region from the credential's scope, and checks no signature.
        scope = f"local/20200101/{caller.region}/{service}/aws4_request"
        environ["HTTP_AUTHORIZATION"] = f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=, Signature="
        environ["HTTP_X_MOTO_ACCOUNT_ID"] = caller.account
        with self.lock:
            response = Response.from_app(self._app(service), environ, buffered=True)
        response.headers.remove("Date")
        response.headers.remove("Server")
        return response

    def forward(self, caller: Caller, service: str, request: Request) -> Response:
        """Pass a client's request on."""
        path, _, query = request.environ["RAW_URI"].partition("?")
        headers = {name: value for name, value in request.headers if name != "Host"}
        return self.send(caller, service, request.method, path, query, headers, request.get_data())
