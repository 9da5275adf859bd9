"""How long bakery waits, in seconds. The local cloud answers at once and boots in seconds, so it has its own times."""

from dataclasses import dataclass

_MINUTE = 60
_HOUR = 3600


@dataclass(frozen=True)
class Timing:
    """The waits for one kind of cloud. A `Cloud` has them as `timing`."""

    # EC2's eventual consistency
    longest_lag: float  # until something that is known to exist shows
    longest_denial: float  # after this, a denial is the policy's last word
    shortest_pause: float  # between two tries; the pause grows from this...
    longest_pause: float  # ...to this
    pause_between_looks: float  # between listings that are repeated because one may be stale

    # Instances
    state_pause: float  # the longest pause between two questions about an instance's state
    longest_boot: int  # until a running instance lets us log in
    longest_stop: float
    longest_replacement: float  # of a root volume
    renewal_grace: int  # for `cluster start` to renew the limit of a node that has booted without cloud-init
    longest_silence: int  # after this, an SSH connection counts as lost
    gpu_pause: float  # between two probes of a node's GPUs

    # Bakes
    longest_quota_wait: float  # for a builder, while other instances hold the quota
    longest_idle_quota_wait: float  # the same, while no other instance shows
    longest_shortage: float  # for the instance of a boot test
    credentials_pause: float  # between two questions that show whether the credentials still work
    longest_expiry: float  # for the user to log in again

    # Clean-up
    partial_removal: float  # for some of a lease's resources, while the lease goes on
    shielded_removal: float  # the first part of a lease's release, which Ctrl-C does not end
    longest_removal: float  # the rest of it


# Large instances take many minutes to boot, a busy one can stall for a minute, and GPU instances stop and end slowly.
ON_AWS = Timing(
    longest_lag=2 * _MINUTE,
    longest_denial=30,
    shortest_pause=1,
    longest_pause=30,
    pause_between_looks=3,
    state_pause=5,
    longest_boot=20 * _MINUTE,
    longest_stop=2 * _HOUR,
    longest_replacement=30 * _MINUTE,
    renewal_grace=3 * _MINUTE,
    longest_silence=2 * _MINUTE,
    gpu_pause=5,
    longest_quota_wait=_HOUR,
    longest_idle_quota_wait=2 * _MINUTE,
    longest_shortage=15 * _MINUTE,
    credentials_pause=_MINUTE,
    longest_expiry=10 * _MINUTE,
    partial_removal=20 * _MINUTE,
    shielded_removal=2 * _MINUTE,
    longest_removal=2 * _HOUR,
)

ON_LOCAL_CLOUD = Timing(
    longest_lag=8,
    longest_denial=3,
    shortest_pause=0.05,
    longest_pause=2,
    pause_between_looks=0.15,
    state_pause=0.2,
    longest_boot=90,
    longest_stop=90,
    longest_replacement=3 * _MINUTE,
    renewal_grace=15,
    longest_silence=20,
    gpu_pause=0.5,
    longest_quota_wait=5,
    longest_idle_quota_wait=0,
    longest_shortage=5,
    credentials_pause=2,
    longest_expiry=2,
    partial_removal=60,
    shielded_removal=30,
    longest_removal=60,
)
