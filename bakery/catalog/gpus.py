"""An NVIDIA GPU that bakery builds for, and the releases that support it. The shipped ones are in gpus.toml."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bakery.catalog.formats import AnyCase, Version
from bakery.core.validation import Model

# A lower number is a major version alone.
_LOWEST_CAPABILITY = 20


def _require_capability(capability: Any) -> Any:
    written = str(capability)
    if not written.isdecimal() or int(written) < _LOWEST_CAPABILITY:
        raise ValueError("write the whole compute capability as a number, without its dot: 90 for 9.0 or sm_90.")
    return capability


ComputeCapability = Annotated[int, BeforeValidator(_require_capability)]


class Gpu(Model):
    """One row of the table of GPUs."""

    name: str
    capability: ComputeCapability = Field(description="Its compute capability without the dot: 90 for 9.0.")
    drivers: tuple[Annotated[Literal["open", "proprietary"], AnyCase], ...] = Field(
        ("open", "proprietary"), min_length=1, description="The kernel modules that suit it, the preferred first."
    )
    min_driver: Version | None = Field(None, description="The first driver that supports it.")
    max_driver: Version | None = Field(None, description="The last branch that does.")
    min_cuda: Version | None = Field(None, description="The first CUDA that can compile for it.")
    max_cuda: Version | None = Field(None, description="The last major release that can.")
    min_nccl: Version = Field("2.4.2", description="The first NCCL that supports it over EFA.")
    gsp: bool = Field(True, description="Whether the proprietary driver uses its GSP firmware.")
    ec2_name: str | None = Field(None, description="Its name in DescribeInstanceTypes, unless that is `NVIDIA NAME`.")

    @property
    def generation(self) -> int:
        """The major compute capability."""
        return self.capability // 10

    def runs_code_for(self, capability: int) -> bool:
        """A GPU runs the binaries of any earlier GPU of its generation."""
        return capability // 10 == self.generation and capability <= self.capability
