"""Sends each EC2 request to its action."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from urllib.parse import parse_qsl

from werkzeug import Request, Response

from bakery.catalog.systems import System
from bakery.core import times
from bakery.local import bases
from bakery.local.ec2 import addresses, images, instances, network, offerings, root_volumes, wire  # noqa: F401 (actions)
from bakery.local.ec2.call import ACTIONS, Call
from bakery.local.ec2.misbehaviour import LISTINGS, Misbehaviour
from bakery.local.ec2.offerings import Offerings
from bakery.local.layout import Layout
from bakery.local.machines import Machines, state
from bakery.local.moto_box import Moto
from bakery.local.protocol import Caller, Refusal
from bakery.local.store import Store

_LISTED_AFTER_TERMINATION = timedelta(hours=1)
_CHANGING = ("pending", "stopping", "shutting-down")
_LONGEST_HOLD = 2


class Ec2:
    """Answers EC2 requests. `parameter` reads an SSM parameter, for images that are named by one."""

    def __init__(
        self, store: Store, machines: Machines, moto: Moto, parameter: Callable[[Caller, str], str], layout: Layout
    ) -> None:
        self.layout = layout
        self._misbehaviour: Misbehaviour | None = None
        self.store = store
        self.machines = machines
        self.offerings = Offerings(moto, layout.catalog_file)
        self.parameter = parameter
        self._seeded: dict[str, dict[str, System]] = {}  # the systems whose bases each region lists

    def resume(self) -> None:
        """Settle what the last server left under way."""
        with self.store.lock:
            for image in self.store.all("image"):
                if image.data["State"] == "pending":
                    snapshot = images.root_snapshot(self.store, image)
                    images.finish(self.store, image, snapshot.private["layers"] if snapshot else None)
            long_ago = times.iso(times.now() - _LISTED_AFTER_TERMINATION)
            for instance in self.store.all("instance"):
                if instance.private.get("ended", long_ago) < long_ago:
                    self.store.remove(instance)
            root_volumes.settle(self.store)
            self.machines.resume()

    def _let_settle(self, ids: list[str]) -> None:
        """Wait a moment for instances that are changing state, which takes less than Packer's second between polls."""
        asked = [self.store.get("instance", instance_id) for instance_id in ids]
        deadline = time.monotonic() + _LONGEST_HOLD
        while time.monotonic() < deadline and any(found and state(found) in _CHANGING for found in asked):
            time.sleep(0.02)

    def handle(self, caller: Caller, request: Request) -> Response:
        form = parse_qsl(request.get_data(as_text=True) or request.query_string.decode(), keep_blank_values=True)
        name = dict(form).get("Action", "")
        if name in offerings.ACTIONS:
            return self.offerings.answer(caller.region, name, form, request)
        if name not in ACTIONS:
            raise Refusal("UnsupportedOperation", f"The local cloud does not do {name}.")
        call = Call(caller, wire.parse(name, form), self.store, self.machines, self.offerings, self.parameter)
        if call.args.get("DryRun"):
            raise Refusal("DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412)
        seed = self.layout.misbehaviour_seed()
        if name == "DescribeInstances" and seed is None:
            self._let_settle(call.args.get("InstanceIds", []))
        with self.store.lock:
            self._seed_bases(caller.region)
            # The default VPC needs moto's zones, which are slow to load; images do without.
            if "Image" not in name:
                network.seed(call)
            if seed is None:
                self._misbehaviour = None
            else:
                call = self._misbehave(seed, name, call, [value for _, value in form])
            return Response(wire.serialize(name, ACTIONS[name](call)), content_type="text/xml")

    def _seed_bases(self, region: str) -> None:
        systems = bases.systems(self.layout.catalog_file)
        if self._seeded.get(region) != systems:
            bases.seed(self.store, region, self.layout.catalog_file)
            self._seeded[region] = systems

    def _misbehave(self, seed: int, name: str, call: Call, values: list[str]) -> Call:
        """The call as a misbehaving EC2 handles it."""
        if self._misbehaviour is None or self._misbehaviour.seed != seed:
            self._misbehaviour = Misbehaviour(seed, self.store)
        misbehaviour = self._misbehaviour
        region = call.caller.region
        misbehaviour.observe(region)
        if name in LISTINGS:
            return replace(call, store=misbehaviour.view(region, name))
        misbehaviour.refuse_what_is_new(region, name, values)
        return replace(call, misbehaviour=misbehaviour)
