"""The command that hands an image to a platform."""

from typing import Annotated, Literal

import typer

from bakery.cli.app import Image, command, this

Platform = Literal["karpenter", "parallelcluster", "skypilot", "launch-template"]


@command()
def export(
    image: Image,
    to: Annotated[Platform, typer.Option("--to", help="The platform.")],
    instance_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Default: the image's first target, or its gate's type.")
    ] = None,
    by_id: Annotated[bool, typer.Option("--by-id", help="Name the channel's AMI, and do not follow it.")] = False,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", help="For ParallelCluster and SkyPilot. Default: as in the gate, or 2.")
    ] = None,
    disk: Annotated[int | None, typer.Option(metavar="GIB", help="Root disk. Default: the image's.")] = None,
    subnet: Annotated[
        str | None, typer.Option(metavar="ID", help="Default: the `subnet` setting; for Karpenter, by tag.")
    ] = None,
    security_group: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A security group for the nodes; repeatable.")
    ] = None,
    placement_group: Annotated[str | None, typer.Option(metavar="NAME", help="A placement group that exists.")] = None,
    instance_profile: Annotated[str | None, typer.Option(metavar="NAME", help="IAM instance profile.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="The EKS cluster, for Karpenter.")] = None,
    ami_family: Annotated[
        Literal["AL2023", "Custom"] | None,
        typer.Option(case_sensitive=False, help="For Karpenter. Default: AL2023 on EKS's base, else Custom."),
    ] = None,
    os: Annotated[
        str | None, typer.Option("--os", metavar="NAME", help="ParallelCluster's name of a shared image's system.")
    ] = None,
    owner: Annotated[str | None, typer.Option(metavar="ACCOUNT", help="The account that shares the image.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Write it even if it is not expected to work.")] = False,
) -> None:
    """Print what Karpenter, ParallelCluster, SkyPilot or a launch template needs to run an image, EFA included."""
    from bakery.export import options, writing

    flags = {
        "instance_type": instance_type,
        "by_id": by_id,
        "nodes": nodes,
        "disk": disk,
        "subnet": subnet,
        "security_group": list(dict.fromkeys(security_group)) if security_group else None,
        "placement_group": placement_group,
        "instance_profile": instance_profile,
        "cluster": cluster,
        "ami_family": ami_family,
        "os": os,
        "owner": owner,
        "force": force,
    }
    chosen = options.of_flags(flags)
    document = writing.export(this.cloud(), image, to, chosen)
    # It holds no secret, and masking would spoil a key such as HttpTokens.
    this.show_unmasked(document.data, document.text())
