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
    key: ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey
    if call.args.get("KeyType") == "ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
        form = serialization.PrivateFormat.OpenSSH
    else:
        key = rsa.generate_private_key(65537, 2048)
        form = serialization.PrivateFormat.TraditionalOpenSSL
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
    """Store a security group that lets nothing in and everything out."""
    data = {"GroupName": name, "Description": description, "VpcId": vpc_id, "OwnerId": call.caller.account}
    return call.create("security-group", {**data, "IpPermissions": [], "IpPermissionsEgress": [_EVERYTHING]})


@action
def create_security_group(call: Call) -> Json:
    default = next((vpc.id for vpc in call.mine("vpc") if vpc.data["IsDefault"]), None)
    vpc_id = call.args.get("VpcId") or default
    if not vpc_id:
        raise Refusal("VPCIdNotSpecified", "No default VPC for this user")
    name = call.need("GroupName")
    vpc = call.get("vpc", vpc_id)
    if any(group.data["GroupName"] == name and group.data["VpcId"] == vpc.id for group in call.mine("security-group")):
        raise Refusal("InvalidGroup.Duplicate", f"The security group '{name}' already exists for {vpc.id}")
    return {"GroupId": new_group(call, name, call.need("Description"), vpc.id).id}


def _group(call: Call) -> Resource:
    if "GroupName" in call.args:
        return call.require_named("security-group", "GroupName", call.args["GroupName"])
    return call.get("security-group", call.need("GroupId"))


def _rules(call: Call) -> list[Json]:
    """The request's rules, each with one source."""
    given = call.args.get("IpPermissions")
    if not given:  # the older form, with the fields of one rule among the arguments
        given = [{**call.args, "IpRanges": [{"CidrIp": call.need("CidrIp")}]}]
    rules = []
    for rule in given:
        ports = {name: rule[name] for name in ("IpProtocol", "FromPort", "ToPort") if name in rule}
        rules += [{**ports, "IpRanges": [{"CidrIp": source["CidrIp"]}]} for source in rule.get("IpRanges", [])]
        for pair in rule.get("UserIdGroupPairs", []):
            peer = call.get("security-group", pair["GroupId"])
            rules.append({**ports, "UserIdGroupPairs": [{"GroupId": peer.id}]})
    return rules


def _authorize(call: Call, direction: str) -> Json:
    group = _group(call)
    rules = _rules(call)
    if any(rule in group.data[direction] for rule in rules):
        raise Refusal("InvalidPermission.Duplicate", "The specified rule already exists")
    group.data[direction] = group.data[direction] + rules
    call.store.save(group)
    return {"Return": True}


def _revoke(call: Call, direction: str) -> Json:
    group = _group(call)
    rules = _rules(call)
    if any(rule not in group.data[direction] for rule in rules):
        raise Refusal("InvalidPermission.NotFound", "The specified rule does not exist in this group.")
    group.data[direction] = [rule for rule in group.data[direction] if rule not in rules]
    call.store.save(group)
    return {"Return": True}


@action
def authorize_security_group_ingress(call: Call) -> Json:
    return _authorize(call, "IpPermissions")


@action
def authorize_security_group_egress(call: Call) -> Json:
    return _authorize(call, "IpPermissionsEgress")


@action
def revoke_security_group_ingress(call: Call) -> Json:
    return _revoke(call, "IpPermissions")


@action
def revoke_security_group_egress(call: Call) -> Json:
    return _revoke(call, "IpPermissionsEgress")


@action
def describe_security_groups(call: Call) -> Json:
    return call.listing("security-group", "SecurityGroups", call.by_names("security-group", "GroupName"))


@action
def delete_security_group(call: Call) -> Json:
    group = _group(call)
    if group.data["GroupName"] == "default":
        raise Refusal("CannotDelete", "The default security group cannot be deleted.")
    for instance in call.mine("instance"):
        group_ids = [membership["GroupId"] for membership in instance.data["SecurityGroups"]]
        if state(instance) != "terminated" and group.id in group_ids:
            raise Refusal("DependencyViolation", f"resource {group.id} has a dependent object")
    call.store.remove(group)
    return {"Return": True}
