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
    """An error answer, with AWS's code for it."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status

    def response(self, request: Request) -> Response:
        """The answer in the form of the service that the request was for."""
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
    """The account that signed a request, and the region that it is for."""

    account: str
    region: str


def authenticate(request: Request, identity: Identity) -> tuple[Caller, str]:
    """Check the request's version 4 signature, and return the caller and the service."""
    parts = _AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
    account = parts["key"][-12:] if parts else ""
    if not parts or parts["key"] != identity.access_key(account):
        raise Refusal("AuthFailure", "The local cloud takes only the key of `bakery local env`.", 401)
    canonical = _canonical_request(request, parts["service"], parts["headers"])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    statement = "\n".join(["AWS4-HMAC-SHA256", request.headers.get("X-Amz-Date", ""), parts["scope"], digest])
    key = f"AWS4{identity.secret_key(account)}".encode()
    for step in parts["scope"].split("/"):
        key = hmac.digest(key, step.encode(), "sha256")
    signature = hmac.digest(key, statement.encode(), "sha256").hex()
    if not hmac.compare_digest(signature, parts["signature"]):
        raise Refusal("SignatureDoesNotMatch", "The secret key is not that of `bakery local env`.", 403)
    return Caller(account, parts["region"]), parts["service"]


def _canonical_request(request: Request, service: str, signed_headers: str) -> str:
    path = request.environ["RAW_URI"].partition("?")[0]
    if service != "s3":
        path = quote(path)
    pairs = parse_qsl(request.query_string.decode(), keep_blank_values=True)
    quoted_pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    query = "&".join(f"{name}={value}" for name, value in quoted_pairs)
    headers = ""
    for name in signed_headers.split(";"):
        headers += f"{name}:{' '.join(request.headers.get(name, '').split())}\n"
    body_digest = request.headers.get("X-Amz-Content-SHA256") or hashlib.sha256(request.get_data()).hexdigest()
    return "\n".join([request.method, path, query, headers, signed_headers, body_digest])


def action_name(service: str, method: str, path: str, target: str, body: bytes) -> str:
    """The name that IAM has for a call. `target` is its X-Amz-Target header."""
    if service == "s3":
        return _s3_action_name(method, path)
    if target:
        return target.rpartition(".")[2]
    return dict(parse_qsl(body.decode(errors="replace"))).get("Action", method)


def _s3_action_name(method: str, path: str) -> str:
    resource, _, query = path.partition("?")
    is_object = "/" in resource.strip("/")
    if is_object and method == "DELETE" and "versionId=" in query:
        return "DeleteObjectVersion"
    if is_object:
        return {"PUT": "PutObject", "POST": "PutObject", "DELETE": "DeleteObject"}.get(method, "GetObject")
    if method == "PUT" and query:
        return f"PutBucket{query[0].upper()}{query[1:].rstrip('=')}"
    return {"PUT": "CreateBucket", "DELETE": "DeleteBucket"}.get(method, "ListBucket")
