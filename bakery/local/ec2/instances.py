"""Instances and their volumes."""

import copy
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bakery.core.files import Json
from bakery.local.ec2 import network, templates
from bakery.local.ec2.call import Call, action
from bakery.local.ec2.launch import launch
from bakery.local.machines import state
from bakery.local.protocol import Refusal
from bakery.local.store import Resource, new_id


def _reservation(call: Call, instances: list[Resource]) -> Json:
    return {
        "ReservationId": instances[0].private["reservation"],
        "OwnerId": call.caller.account,
        "Instances": [instance.data for instance in instances],
    }


@action
def run_instances(call: Call) -> Json:
    template = call.args.get("LaunchTemplate")
    args = {**templates.data_for(call, template), **call.args} if template else call.args
    return _reservation(call, launch(replace(call, args=args)))


@action
def create_fleet(call: Call) -> Json:
    """Launch a fleet of type `instant`, as Packer asks for a spot builder."""
    if call.args.get("Type") != "instant":
        raise Refusal("UnsupportedOperation", "The local cloud has only fleets of type instant.")
    config = call.need("LaunchTemplateConfigs")[0]
    capacity = call.need("TargetCapacitySpecification")
    override: Json = next(iter(config.get("Overrides", [])), {})
    count = capacity["TotalTargetCapacity"]
    args = templates.data_for(call, config["LaunchTemplateSpecification"])
    args |= {"MinCount": count, "MaxCount": count, "ClientToken": call.args.get("ClientToken", "")}
    if "InstanceType" in override:
        args["InstanceType"] = override["InstanceType"]
    if capacity.get("DefaultTargetCapacityType") == "spot":
        args["InstanceMarketOptions"] = {"MarketType": "spot"}
    lifecycle = capacity.get("DefaultTargetCapacityType", "on-demand")
    asked = {"LaunchTemplateSpecification": config["LaunchTemplateSpecification"], "Overrides": override}
    entry = {"LaunchTemplateAndOverrides": asked, "Lifecycle": lifecycle}
    try:
        if call.misbehaviour and lifecycle == "spot":
            call.misbehaviour.require_spot_capacity(_zone(call, args))
        ids = [instance.id for instance in launch(replace(call, args=args))]
    except Refusal as refusal:
        # A fleet is made even if it can launch nothing, and its answer says why.
        error = {**entry, "ErrorCode": refusal.code, "ErrorMessage": refusal.message}
        return {"FleetId": new_id("fleet"), "Errors": [error], "Instances": []}
    return {"FleetId": new_id("fleet"), "Instances": [{**entry, "InstanceIds": ids}]}


def _zone(call: Call, args: Json) -> str:
    primary: Json = next(iter(args.get("NetworkInterfaces", [])), {})
    subnet = network.subnet_for(call, primary.get("SubnetId"), args.get("Placement", {}).get("AvailabilityZone"))
    return str(subnet.data["AvailabilityZone"])


@action
def describe_instances(call: Call) -> Json:
    page = call.listing("instance", "Reservations")
    reservations: dict[str, list[Resource]] = {}
    for data in page["Reservations"]:
        instance = call.get("instance", data["InstanceId"])
        reservations.setdefault(instance.private["reservation"], []).append(instance)
    return {**page, "Reservations": [_reservation(call, group) for group in reservations.values()]}


@action
def describe_instance_status(call: Call) -> Json:
    ok = {"Status": "ok"}
    statuses = [
        {"InstanceId": data["InstanceId"], "InstanceState": data["State"], "InstanceStatus": ok, "SystemStatus": ok}
        for data in call.listing("instance", "Instances")["Instances"]
        if data["State"]["Name"] == "running"
    ]
    return {"InstanceStatuses": statuses}


@action
def describe_volumes(call: Call) -> Json:
    return call.listing("volume", "Volumes")


def _transition(call: Call, act: Callable[[Resource], object], needs: list[str], done: list[str]) -> list[Json]:
    """Act on the named instances in a state of `needs`, leave those in one of `done`, and refuse any other."""
    instances = [call.get("instance", instance_id) for instance_id in call.need("InstanceIds")]
    for instance in instances:
        if state(instance) not in needs + done:
            raise Refusal("IncorrectInstanceState", f"The instance '{instance.id}' is {state(instance)}.")
    changes = []
    for instance in instances:
        before = copy.copy(instance.data["State"])
        if state(instance) in needs:
            act(instance)
        changes.append({"InstanceId": instance.id, "PreviousState": before, "CurrentState": instance.data["State"]})
    return changes


@action
def stop_instances(call: Call) -> Json:
    if any(
        call.get("instance", instance_id).data["InstanceLifecycle"] == "spot"
        for instance_id in call.need("InstanceIds")
    ):
        raise Refusal("UnsupportedOperation", "A one-time Spot Instance cannot be stopped.")
    changes = _transition(call, call.machines.stop, needs=["running"], done=["stopping", "stopped"])
    return {"StoppingInstances": changes}


@action
def start_instances(call: Call) -> Json:
    changes = _transition(call, call.machines.start, needs=["stopped"], done=["pending", "running"])
    return {"StartingInstances": changes}


@action
def reboot_instances(call: Call) -> Json:
    _transition(call, call.machines.reboot, needs=["running"], done=[])
    return {}


@action
def terminate_instances(call: Call) -> Json:
    live = ["pending", "running", "stopping", "stopped"]
    changes = _transition(call, partial(_terminate, call), needs=live, done=["shutting-down", "terminated"])
    return {"TerminatingInstances": changes}


def _terminate(call: Call, instance: Resource) -> None:
    if call.misbehaviour is None:
        call.machines.terminate(instance)
        return

    def finish() -> None:
        with call.store.lock:
            if state(instance) == "shutting-down":
                call.machines.terminate(instance)

    # Meanwhile it keeps its groups and its address.
    instance.data["State"] = {"Code": 32, "Name": "shutting-down"}
    call.store.save(instance)
    threading.Timer(call.misbehaviour.termination_seconds(), finish).start()


@action
def modify_instance_attribute(call: Call) -> Json:
    instance = call.get("instance", call.need("InstanceId"))
    args = call.args
    if "InstanceInitiatedShutdownBehavior" in args:
        instance.private["shutdown"] = args["InstanceInitiatedShutdownBehavior"]["Value"]
    elif "UserData" not in args:
        raise Refusal("UnsupportedOperation", "The local cloud changes only user data and shutdown behaviour.")
    elif state(instance) != "stopped":
        raise Refusal("IncorrectInstanceState", f"The instance '{instance.id}' is not in the 'stopped' state.")
    else:
        instance.private["user_data"] = args["UserData"]["Value"]
    call.store.save(instance)
    return {}


@action
def describe_instance_attribute(call: Call) -> Json:
    instance = call.get("instance", call.need("InstanceId"))
    name = call.need("Attribute")
    stored = {"userData": "user_data", "instanceInitiatedShutdownBehavior": "shutdown"}
    if name not in stored:
        raise Refusal("UnsupportedOperation", f"The local cloud does not keep the attribute {name}.")
    return {"InstanceId": instance.id, name[0].upper() + name[1:]: {"Value": instance.private[stored[name]]}}
