"""The policies of aws/account.yaml against the calls that were really made."""

import re
from fnmatch import fnmatchcase
from functools import cache

from ruamel.yaml import YAML
from ruamel.yaml.comments import TaggedScalar

from tests.project import ROOT

# Needs no permission.
_FREE = {"sts:GetCallerIdentity"}
# IAM's name for a call, where the local cloud logs another.
_IAM_NAMES = {"s3:PutBucketLifecycle": "s3:PutLifecycleConfiguration"}
ACCOUNT = "123456789012"


def allowed(*policies):
    deployed = documents()
    return _FREE | {action for name in policies for part in deployed[name]["Statement"] for action in part["Action"]}


def require_allowed(project):
    """Every call that bakery and Packer have made to the project's cloud."""
    log = project.state / "local/calls.log"
    made = {action for client, action in map(str.split, log.read_text().splitlines()) if client != "other"}
    made = {_IAM_NAMES.get(action, action) for action in made}
    assert made and made - allowed("Resolve", "Launch", "Bake") == set()


@cache
def _template():
    return YAML().load(ROOT / "aws/account.yaml")


def documents(partition="aws", **parameters):
    """The three policies as CloudFormation would deploy them."""
    template = _template()
    values = {name: parameter["Default"] for name, parameter in template["Parameters"].items()} | parameters
    values |= {"AWS::Partition": partition, "AWS::AccountId": ACCOUNT, "AWS::Region": "us-east-1", "AWS::NoValue": None}
    functions = {
        "!Ref": values.__getitem__,
        "!Sub": lambda text: re.sub(r"\$\{(.+?)\}", lambda found: values[found[1]], text),
        "!Equals": lambda pair: pair[0] == pair[1],
        "!Not": lambda only: not only[0],
        "!Join": lambda pair: pair[0].join(pair[1]),
        "!If": lambda parts: parts[1] if resolve(template["Conditions"][parts[0]]) else parts[2],
    }

    def resolve(node):
        if isinstance(node, TaggedScalar):
            plain = node.value
        elif isinstance(node, dict):
            plain = {key: resolve(value) for key, value in node.items()}
        elif isinstance(node, list):
            plain = [resolve(item) for item in node]
        else:
            return node
        return functions[node.tag.value](plain) if node.tag.value in functions else plain

    resolved = {}
    for name in ("Resolve", "Launch", "Bake"):
        document = resolve(template["Resources"][f"{name}Policy"]["Properties"]["PolicyDocument"])
        resolved[name] = document | {"Statement": [statement for statement in document["Statement"] if statement]}
    return resolved


def permits(policies, action, resource, context):
    """IAM's answer, for the few operators that the template uses. A slow test compares it with a full simulator."""

    def listed(value):
        return value if isinstance(value, list) else [value]

    def holds(operator, key, wanted):
        if operator == "Null":
            return (key not in context) == (wanted == "true")
        patterns = [re.sub(r"\$\{(.+?)\}", lambda found: context[found[1]], each) for each in listed(wanted)]
        matches = {"StringEquals": str.__eq__, "StringLike": fnmatchcase}[operator]
        return key in context and any(matches(context[key], pattern) for pattern in patterns)

    def applies(statement):
        assert statement["Effect"] == "Allow"
        conditions = statement.get("Condition", {})
        return (
            action in listed(statement["Action"])
            and any(fnmatchcase(resource, pattern) for pattern in listed(statement["Resource"]))
            and all(holds(operator, *pair) for operator, pairs in conditions.items() for pair in pairs.items())
        )

    return any(applies(statement) for document in policies for statement in document["Statement"])
