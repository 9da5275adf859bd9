"""SSM parameters: moto answers, and this layer adds AWS's rules, public parameters and a disk."""

import hashlib
import json
import re
from pathlib import Path

from werkzeug import Request, Response

from bakery.core.files import Json
from bakery.local import bases
from bakery.local.ec2.images import visible_image
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal
from bakery.local.store import Store

_JSON = "application/x-amz-json-1.1"
_IMAGE = "aws:ec2:image"
_VERSIONS_KEPT = 100


def _answer(body: Json) -> Response:
    return Response(json.dumps(body), content_type=_JSON)


class Ssm:
    """Answers requests for SSM parameters. Each is stored as the PutParameter requests that made its versions."""

    def __init__(self, store: Store, moto: Moto, catalog_file: Path) -> None:
        self.catalog_file = catalog_file
        self.store = store
        self.moto = moto
        self._restored: set[Caller] = set()

    def handle(self, caller: Caller, request: Request) -> Response:
        action = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        body: Json = json.loads(request.get_data() or "{}")
        if "Parameter" not in action:
            raise Refusal("UnsupportedOperation", f"The local cloud has only SSM's parameters, not {action}.")
        if action == "GetParameter" and body.get("Name", "").startswith("/aws/service/"):
            value = self.value(caller, body["Name"])
            return _answer({"Parameter": {"Name": body["Name"], "Type": "String", "Value": value}})
        if action == "PutParameter" and not self._accepts(caller, body):
            # AWS validates an image after it has answered, and then drops the value in silence.
            return _answer({"Version": len(self._puts(caller, body["Name"])) + 1, "Tier": "Standard"})
        with self.moto.lock:
            self._restore(caller)
            response = self.moto.forward(caller, "ssm", request)
            if response.status_code == 200:
                self._keep(caller, action, body)
        return response

    def value(self, caller: Caller, name: str) -> str:
        """The newest value of one of the caller's parameters, or of a public one."""
        with self.store.lock:
            if puts := self._puts(caller, name):
                value = puts[-1]["Value"]
            else:
                value = bases.public_parameter(self.store, caller.region, name, self.catalog_file)
        if not value:
            raise Refusal("ParameterNotFound", f"Parameter {name} not found.")
        return str(value)

    @staticmethod
    def _id(caller: Caller, name: str) -> str:
        return hashlib.sha256(f"{caller.account}/{caller.region}/{name}".encode()).hexdigest()[:32]

    def _puts(self, caller: Caller, name: str) -> list[Json]:
        stored = self.store.get("parameter", self._id(caller, name))
        return list(stored.private["puts"]) if stored else []

    def _accepts(self, caller: Caller, put: Json) -> bool:
        """Whether AWS would keep this value. Raises for one that it would refuse."""
        name = put.get("Name", "")
        value = put.get("Value", "")
        kind = put.get("DataType", "text")
        if not re.fullmatch(r"[\w.-]+|(/[\w.-]+){1,15}", name, re.ASCII):
            raise Refusal("ValidationException", f"Parameter name {name} is not valid.")
        if len(value.encode()) > 4096 or "{{" in value:
            raise Refusal("ValidationException", "The value is over 4 KB or refers to a parameter.")
        earlier = self._puts(caller, name)
        if earlier and put.get("Overwrite") and earlier[-1].get("DataType", "text") != kind:
            raise Refusal("ValidationException", f"A parameter cannot change to or from {_IMAGE}.")
        if kind != _IMAGE:
            return True
        with self.store.lock:
            image = visible_image(self.store, caller, value)
        return image is not None and image.data["State"] == "available"

    def _restore(self, caller: Caller) -> None:
        """Give moto the caller's stored parameters, once."""
        if caller in self._restored:
            return
        self._restored.add(caller)
        headers = {"X-Amz-Target": "AmazonSSM.PutParameter", "Content-Type": _JSON}
        for parameter in self.store.all("parameter", caller):
            for put in parameter.private["puts"]:
                self.moto.send(caller, "ssm", headers=headers, body=json.dumps(put).encode())

    def _keep(self, caller: Caller, action: str, body: Json) -> None:
        """Store the change that a successful request made."""
        if action == "PutParameter":
            puts = [*self._puts(caller, body["Name"]), body][-_VERSIONS_KEPT:]
            self.store.add("parameter", self._id(caller, body["Name"]), caller, {"Name": body["Name"]}, puts=puts)
        elif action.startswith("DeleteParameter"):
            for name in body.get("Names") or [body["Name"]]:
                if stored := self.store.get("parameter", self._id(caller, name)):
                    self.store.remove(stored)
