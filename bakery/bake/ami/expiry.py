"""Credentials that expire during a bake.

Packer takes every error for "not ready yet" while it waits for the image, so it would wait for hours.
"""

import time
from collections.abc import Callable
from datetime import timedelta

from bakery import aws
from bakery.aws import tags
from bakery.aws.lease import Lease
from bakery.core import progress, times
from bakery.core.errors import BakeryError

_SHORTEST_BAKE = timedelta(minutes=15)


def require_time(cloud: aws.Cloud, last_bake: Callable[[], float | None]) -> None:
    """Refuse credentials that are known to expire before a bake can end. `last_bake` gives that one's seconds."""
    if cloud.endpoint:
        return
    expires = aws.fixed_expiry(cloud.settings.profile)
    if expires is None:
        return
    left = expires - times.now()
    needed = max(_SHORTEST_BAKE, timedelta(seconds=last_bake() or 0))
    remedy = "Export new credentials that last longer, or use a profile, whose credentials are renewed."
    if left < needed:
        cause = (
            f"The AWS credentials expire at {times.iso(expires)}, and the bake needs at least "
            f"{times.human(needed.total_seconds())}."
        )
        raise BakeryError(cause, remedy)
    if left < times.parse_duration(cloud.settings.bake_timeout):
        progress.warn(f"The AWS credentials expire in {times.human(left.total_seconds())}; a longer bake will fail.")


class Watch:
    """A watch on the credentials. It asks AWS now and then, and gives the user time to log in again."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self._pause = lease.cloud.timing.credentials_pause
        self._grace = lease.cloud.timing.longest_expiry
        self._asked = time.monotonic()
        self._failing_since: float | None = None

    def check(self) -> None:
        """Warn once the credentials are refused, and raise once that has lasted too long."""
        if time.monotonic() - self._asked < self._pause:
            return
        refusal = self._refusal()
        self._asked = time.monotonic()
        if refusal is None:
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = self._asked
            progress.warn(f"{refusal.message} The bake fails in {times.human(self._grace)} unless you log in again.")
        elif self._asked - self._failing_since >= self._grace:
            raise BakeryError(f"The AWS credentials expired during the bake. {refusal.message}", refusal.remedy)

    def _refusal(self) -> BakeryError | None:
        try:
            self.lease.cloud.ec2.describe_key_pairs(Filters=aws.filters({f"tag:{tags.LEASE}": self.lease.id}))
        except aws.ERRORS as error:
            if aws.is_about_credentials(error):
                return aws.explain(error)
        return None
