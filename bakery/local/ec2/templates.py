"""Launch templates."""

import base64
import binascii
import copy

from bakery.core.files import Json
from bakery.local.ec2.call import Call, action, timestamp
from bakery.local.protocol import Refusal
from bakery.local.store import Resource


def _find(call: Call, reference: Json) -> Resource:
    if "LaunchTemplateId" in reference:
        return call.get("launch-template", reference["LaunchTemplateId"])
    if found := call.named("launch-template", "LaunchTemplateName", reference.get("LaunchTemplateName", "")):
        return found
    raise Refusal("InvalidLaunchTemplateName.NotFoundException", "The launch template does not exist.")


def _number(template: Resource, version: str) -> int:
    names = {"$Latest": template.data["LatestVersionNumber"], "$Default": template.data["DefaultVersionNumber"]}
    number = int(names.get(version, version))
    if not 0 < number <= len(template.private["versions"]):
        raise Refusal("InvalidLaunchTemplateId.VersionNotFound", f"There is no version {version}.")
    return number


def data_for(call: Call, reference: Json) -> Json:
    """A copy of the launch arguments in the template version that `reference` names."""
    template = _find(call, reference)
    number = _number(template, reference.get("Version", "$Default"))
    data: Json = copy.deepcopy(template.private["versions"][number - 1])
    return data


def _checked(data: Json) -> Json:
    try:
        base64.b64decode(data.get("UserData", ""), validate=True)
    except binascii.Error:
        raise Refusal("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.") from None
    return data


def _shown(template: Resource, number: int) -> Json:
    return {
        "LaunchTemplateId": template.id,
        "LaunchTemplateName": template.data["LaunchTemplateName"],
        "VersionNumber": number,
        "DefaultVersion": number == template.data["DefaultVersionNumber"],
        "LaunchTemplateData": template.private["versions"][number - 1],
    }


@action
def create_launch_template(call: Call) -> Json:
    name = call.need("LaunchTemplateName")
    if call.named("launch-template", "LaunchTemplateName", name):
        raise Refusal("InvalidLaunchTemplateName.AlreadyExistsException", "That name is already in use.")
    data = {"LaunchTemplateName": name, "CreateTime": timestamp()}
    numbers = {"DefaultVersionNumber": 1, "LatestVersionNumber": 1}
    versions = [_checked(call.need("LaunchTemplateData"))]
    return {"LaunchTemplate": call.create("launch-template", data | numbers, versions=versions).data}


@action
def create_launch_template_version(call: Call) -> Json:
    template = _find(call, call.args)
    source = call.args.get("SourceVersion")
    inherited = data_for(call, {**call.args, "Version": source}) if source else {}
    template.private["versions"].append(inherited | _checked(call.need("LaunchTemplateData")))
    number = len(template.private["versions"])
    template.data["LatestVersionNumber"] = number
    call.store.save(template)
    return {"LaunchTemplateVersion": _shown(template, number)}


@action
def modify_launch_template(call: Call) -> Json:
    template = _find(call, call.args)
    template.data["DefaultVersionNumber"] = _number(template, call.need("DefaultVersion"))
    call.store.save(template)
    return {"LaunchTemplate": template.data}


@action
def describe_launch_templates(call: Call) -> Json:
    named = call.by_names("launch-template", "LaunchTemplateName")
    return call.listing("launch-template", "LaunchTemplates", named)


@action
def describe_launch_template_versions(call: Call) -> Json:
    template = _find(call, call.args)
    asked = [_number(template, version) for version in call.args.get("Versions", [])]
    numbers = asked or range(1, len(template.private["versions"]) + 1)
    return {"LaunchTemplateVersions": [_shown(template, number) for number in numbers]}


@action
def delete_launch_template(call: Call) -> Json:
    template = _find(call, call.args)
    call.store.remove(template)
    return {"LaunchTemplate": template.data}
