"""A signed request, and a refusal in the form that each service uses."""

import hashlib
import hmac
import json
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote
from xml.sax.saxutils import escape

from werkzeug import Request, Response

from bakery.local.layout import Identity

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>\w+)/(?P<scope>\d{8}/(?P<region>[\w-]+)/(?P<service>[\w-]+)/"
    r"aws4_request), ?SignedHeaders=(?P<headers>[^,]+), ?Signature=(?P<signature>[0-9a-f]{64})"
)


class Refusal(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status

    def response(self, request: Request) -> Response:
        if "X-Amz-Target" in request.headers:
            body = json.dumps({"__type": self.code, "message": self.message})
            return Response(body, self.status, content_type="application/x-amz-json-1.1")
        error = f"<Error><Code>{self.code}</Code><Message>{escape(self.message)}</Message></Error>"
        signed_for = request.headers.get("Authorization", "")
        if "/ec2/" in signed_for:
            error = f"<Response><Errors>{error}</Errors><RequestID>local</RequestID></Response>"
        elif "/s3/" not in signed_for:
            error = f"<ErrorResponse>{error}</ErrorResponse>"
        return Response(error, self.status, content_type="text/xml")


@dataclass(frozen=True)
class Caller:
    account: str
    region: str


def authenticate(request: Request, identity: Identity) -> tuple[Caller, str]:
    """Check the request's version 4 signature. Gives the caller and the service."""
    parts = _AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
    account = parts["key"][-12:] if parts else ""
    if not parts or parts["key"] != identity.access_key(account):
        raise Refusal("AuthFailure", "The local cloud takes only the key of `bakery local env`.", 401)
    query = parse_qsl(request.query_string.decode(), keep_blank_values=True)
    path = request.environ["RAW_URI"].partition("?")[0]
    headers = [(name, request.headers.get(name, "").split()) for name in parts["headers"].split(";")]
    canonical = [
        request.method,
        path if parts["service"] == "s3" else quote(path),
        "&".join(f"{k}={v}" for k, v in sorted((quote(k, safe=""), quote(v, safe="")) for k, v in query)),
        "".join(f"{name}:{' '.join(words)}\n" for name, words in headers),
        parts["headers"],
        request.headers.get("X-Amz-Content-SHA256") or hashlib.sha256(request.get_data()).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    statement = "\n".join(["AWS4-HMAC-SHA256", request.headers.get("X-Amz-Date", ""), parts["scope"], digest])
    key = f"AWS4{identity.secret_key(account)}".encode()
    for message in (*parts["scope"].split("/"), statement):
        key = hmac.digest(key, message.encode(), "sha256")
    if not hmac.compare_digest(key.hex(), parts["signature"]):
        raise Refusal("SignatureDoesNotMatch", "The secret key is not that of `bakery local env`.", 403)
    return Caller(account, parts["region"]), parts["service"]


def action_name(service: str, method: str, path: str, target: str, body: bytes) -> str:
    """As IAM names the call."""
    if service != "s3":
        return target.rpartition(".")[2] or dict(parse_qsl(body.decode(errors="replace"))).get("Action", method)
    resource, _, query = path.partition("?")
    if "/" in resource.strip("/"):
        return {"PUT": "PutObject", "POST": "PutObject", "DELETE": "DeleteObject"}.get(method, "GetObject")
    if method == "PUT":
        return f"PutBucket{query[0].upper()}{query[1:].rstrip('=')}" if query else "CreateBucket"
    return "DeleteBucket" if method == "DELETE" else "ListBucket"
