"""Key pairs and security groups."""

import base64
import hashlib

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from bakery.core.files import Json
from bakery.local.ec2.call import Call, action, timestamp
from bakery.local.machines import state
from bakery.local.protocol import Refusal
from bakery.local.store import Resource

_EVERYTHING = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}


def _add_key(call: Call, public: bytes) -> Json:
    name = call.need("KeyName")
    if call.named("key-pair", "KeyName", name):
        raise Refusal("InvalidKeyPair.Duplicate", f"The keypair '{name}' already exists.")
    try:
        serialization.load_ssh_public_key(public)
    except ValueError:
        raise Refusal("InvalidKey.Format", "Key is not in valid OpenSSH public key format") from None
    fingerprint = base64.b64encode(hashlib.sha256(base64.b64decode(public.split()[1])).digest()).decode()
    shown = {"KeyName": name, "KeyFingerprint": fingerprint}
    line = f"{b' '.join(public.split()[:2]).decode()} {name}"
    kind = "rsa" if public.startswith(b"ssh-rsa") else "ed25519"
    key = call.create("key-pair", {**shown, "KeyType": kind, "PublicKey": line, "CreateTime": timestamp()})
    return {**shown, "KeyPairId": key.id}


@action
def import_key_pair(call: Call) -> Json:
    return _add_key(call, base64.b64decode(call.need("PublicKeyMaterial")))


@action
def create_key_pair(call: Call) -> Json:
    modern = call.args.get("KeyType") == "ed25519"
    key = ed25519.Ed25519PrivateKey.generate() if modern else rsa.generate_private_key(65537, 2048)
    form = serialization.PrivateFormat.OpenSSH if modern else serialization.PrivateFormat.TraditionalOpenSSL
    private = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return {**_add_key(call, public), "KeyMaterial": private.decode()}


@action
def describe_key_pairs(call: Call) -> Json:
    return call.listing("key-pair", "KeyPairs", call.by_names("key-pair", "KeyName"))


@action
def delete_key_pair(call: Call) -> Json:
    for key in call.mine("key-pair"):
        if key.id == call.args.get("KeyPairId") or key.data["KeyName"] == call.args.get("KeyName"):
            call.store.remove(key)
    return {"Return": True}


def new_group(call: Call, name: str, description: str, vpc_id: str) -> Resource:
    data = {"GroupName": name, "Description": description, "VpcId": vpc_id, "OwnerId": call.caller.account}
    return call.create("security-group", {**data, "IpPermissions": [], "IpPermissionsEgress": [_EVERYTHING]})


@action
def create_security_group(call: Call) -> Json:
    default = next((vpc.id for vpc in call.mine("vpc") if vpc.data["IsDefault"]), None)
    if not (vpc_id := call.args.get("VpcId") or default):
        raise Refusal("VPCIdNotSpecified", "No default VPC for this user")
    name, vpc = call.need("GroupName"), call.get("vpc", vpc_id)
    if any(g.data["GroupName"] == name and g.data["VpcId"] == vpc.id for g in call.mine("security-group")):
        raise Refusal("InvalidGroup.Duplicate", f"The security group '{name}' already exists for {vpc.id}")
    return {"GroupId": new_group(call, name, call.need("Description"), vpc.id).id}


def _group(call: Call) -> Resource:
    if "GroupName" in call.args:
        return call.require_named("security-group", "GroupName", call.args["GroupName"])
    return call.get("security-group", call.need("GroupId"))


def _rules(call: Call) -> list[Json]:
    """The request's rules, each with one source."""
    args = call.args
    flat = {name: args[name] for name in ("IpProtocol", "FromPort", "ToPort") if name in args}
    rules = []
    for rule in args.get("IpPermissions") or [{**flat, "IpRanges": [{"CidrIp": call.need("CidrIp")}]}]:
        ports = {name: rule[name] for name in ("IpProtocol", "FromPort", "ToPort") if name in rule}
        rules += [{**ports, "IpRanges": [{"CidrIp": r["CidrIp"]}]} for r in rule.get("IpRanges", [])]
        for pair in rule.get("UserIdGroupPairs", []):
            peer = call.get("security-group", pair["GroupId"])
            rules.append({**ports, "UserIdGroupPairs": [{"GroupId": peer.id}]})
    return rules


def _change_rules(call: Call, direction: str, add: bool) -> Json:
    group, rules = _group(call), _rules(call)
    if add and any(rule in group.data[direction] for rule in rules):
        raise Refusal("InvalidPermission.Duplicate", "The specified rule already exists")
    if not add and any(rule not in group.data[direction] for rule in rules):
        raise Refusal("InvalidPermission.NotFound", "The specified rule does not exist in this group.")
    group.data[direction] = [r for r in group.data[direction] if r not in rules] + (rules if add else [])
    call.store.save(group)
    return {"Return": True}


@action
def authorize_security_group_ingress(call: Call) -> Json:
    return _change_rules(call, "IpPermissions", add=True)


@action
def authorize_security_group_egress(call: Call) -> Json:
    return _change_rules(call, "IpPermissionsEgress", add=True)


@action
def revoke_security_group_ingress(call: Call) -> Json:
    return _change_rules(call, "IpPermissions", add=False)


@action
def revoke_security_group_egress(call: Call) -> Json:
    return _change_rules(call, "IpPermissionsEgress", add=False)


@action
def describe_security_groups(call: Call) -> Json:
    return call.listing("security-group", "SecurityGroups", call.by_names("security-group", "GroupName"))


@action
def delete_security_group(call: Call) -> Json:
    group = _group(call)
    if group.data["GroupName"] == "default":
        raise Refusal("CannotDelete", "The default security group cannot be deleted.")
    for instance in call.mine("instance"):
        if state(instance) != "terminated" and any(g["GroupId"] == group.id for g in instance.data["SecurityGroups"]):
            raise Refusal("DependencyViolation", f"resource {group.id} has a dependent object")
    call.store.remove(group)
    return {"Return": True}
