"""Another image on the same instances, by EC2's root volume replacement."""

from bakery.cluster.swap.rules import SwapRefused

__all__ = ["SwapRefused"]
