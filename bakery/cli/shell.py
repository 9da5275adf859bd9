"""The command that gives a prompt on an image."""

from typing import Annotated

import typer

from bakery.cli.app import Image, command, this
from bakery.cli.cluster import Reservation, Spot, Zone


@command()
def shell(
    image: Image,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="One shell command, or a program's words.")
    ] = None,
    instance_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Default: t3.medium or t4g.medium, which have no GPU.")
    ] = None,
    zone: Zone = None,
    spot: Spot = False,
    capacity_reservation: Reservation = None,
    instance_profile: Annotated[str | None, typer.Option(metavar="NAME", help="IAM instance profile.")] = None,
    disk: Annotated[int | None, typer.Option(metavar="GIB", help="Root disk. Default: the image's.")] = None,
    ttl: Annotated[
        str | None, typer.Option(metavar="TIME", help="The node ends itself after this. Default: 4h.")
    ] = None,
    efs: Annotated[str | None, typer.Option(metavar="NAME", help="Mount this EFS at /efs, made if need be.")] = None,
) -> None:
    """Get a prompt on a new node of an image. Leaving it ends the node. Exits as the shell or the command does."""
    from bakery.cluster import model, visit

    spec = model.ClusterSpec(
        visit.new_name(),
        image,
        model.groups(1, instance_type, ()),
        zone=zone,
        spot=spot,
        capacity_reservation=capacity_reservation,
        instance_profile=instance_profile,
        disk_gib=disk,
        ttl=ttl,
        efs=efs,
    )
    raise typer.Exit(visit.run(this.cloud(), spec, words or ()))
