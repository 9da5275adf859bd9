"""The images that a region's SSM parameters name, whoever made them."""

import re
from collections.abc import Iterator

from bakery import aws
from bakery.core.errors import BakeryError
from bakery.registry.images import VERSION

# A SecureString is never asked for, not even in its encrypted form.
_READABLE = ["String", "StringList"]
_LISTED_AT_ONCE = 50  # the most that SSM allows
_READ_AT_ONCE = 10  # likewise


def images_in(value: str) -> set[str]:
    """The AMI ids anywhere in a value, and the AMI names of what it writes as RECIPE-VERSION or RECIPE:VERSION."""
    ids = re.findall(r"ami-(?:[0-9a-f]{17}|[0-9a-f]{8})", value)
    names = [f"{recipe}-{version}" for recipe, version in re.findall(rf"(?<![\w.-])([\w.-]+)[-:]({VERSION})", value)]
    return {*ids, *names}


class Parameters:
    """One region's parameters. A prune asks many times, so only those that have changed are read again."""

    def __init__(self, cloud: aws.Cloud) -> None:
        self.cloud = cloud
        self._edition: dict[str, object] = {}  # what tells that a parameter has changed, by its name
        self._images: dict[str, set[str]] = {}

    def references(self) -> Iterator[tuple[str, str]]:
        """Each AMI id or name that a parameter holds now, with the parameter in words."""
        try:
            listed = self._list()
            self._read([name for name, edition in listed.items() if self._edition.get(name) != edition])
        except aws.ClientError as error:
            if aws.code(error) in aws.DENIED:
                raise self._denial(error.operation_name) from error
            raise
        self._edition = listed
        for name in sorted(listed):
            for image in self._images.get(name, ()):
                yield image, f"parameter {name}"

    def _list(self) -> dict[str, object]:
        request = {"ParameterFilters": [{"Key": "Type", "Values": _READABLE}], "MaxResults": _LISTED_AT_ONCE}
        entries = self.cloud.pages("ssm", "describe_parameters", "Parameters", **request)
        # One that was deleted and made again starts at version 1 again.
        return {entry["Name"]: (entry["Version"], entry.get("LastModifiedDate")) for entry in entries}

    def _read(self, names: list[str]) -> None:
        for start in range(0, len(names), _READ_AT_ONCE):
            some = names[start : start + _READ_AT_ONCE]
            for entry in self.cloud.client("ssm").get_parameters(Names=some, WithDecryption=False)["Parameters"]:
                self._images[entry["Name"]] = images_in(entry["Value"])

    def _denial(self, operation: str) -> BakeryError:
        cause = f"The caller may not use ssm:{operation} in {self.cloud.region}, and a parameter may name an image."
        remedy = (
            "Grant ssm:DescribeParameters, and ssm:GetParameters on all of the account's parameters. The Bake policy "
            "has both: delete your aws/account.yaml, run `bakery init` for today's, and deploy the stack again."
        )
        return BakeryError(cause, remedy)
