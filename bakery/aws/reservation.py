"""Capacity reservations and capacity blocks."""

from bakery import aws
from bakery.core.errors import BadInput, NoCapacity
from bakery.core.files import Json


def find(cloud: aws.Cloud, reservation_id: str) -> Json:
    """A reservation's entry in DescribeCapacityReservations. Raises unless it is active."""
    with aws.tolerating("NotFound", "Malformed", "UnsupportedOperation"):
        answer = cloud.ec2.describe_capacity_reservations(CapacityReservationIds=[reservation_id])
        [found] = answer["CapacityReservations"]
        if found["State"] != "active":
            raise NoCapacity(f"The reservation {reservation_id} is {found['State']}.", "Try again once it is active.")
        return dict(found)
    raise BadInput(f"There is no capacity reservation {reservation_id} in {cloud.region}.", "Correct the id or region.")


def is_block(reservation: Json) -> bool:
    return reservation.get("ReservationType") == "capacity-block"


def placement(cloud: aws.Cloud, reservation: Json) -> Json | None:
    """The `Placement` that a launch into this reservation needs, if any.

    A reservation in a placement group serves only launches that name the group. The group is not ours to change.
    """
    arn = reservation.get("PlacementGroupArn")
    if not arn or is_block(reservation):
        return None
    *_, account, resource = arn.split(":", 5)
    if account == cloud.account:
        return {"GroupName": resource.removeprefix("placement-group/")}
    # A name is looked up in the caller's own account, so a group that another account shares goes by its id.
    groups = cloud.ec2.describe_placement_groups(Filters=aws.filters({"group-arn": arn}))["PlacementGroups"]
    if groups:
        return {"GroupId": groups[0]["GroupId"]}
    cause = f"The reservation is in the placement group {arn}, which this account cannot see."
    raise BadInput(cause, f"Ask {account} to share that group too.")
