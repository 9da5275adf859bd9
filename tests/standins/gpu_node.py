"""A stand-in for the programs that tell whether a node's GPUs can be used.

Sources: the section `Fabric` of `nvidia-smi -q`, its states and error 802 are those of NVIDIA's Fabric Manager User
Guide ("NVSwitch and NVLink Initialization") and NVML's "Fabric definitions"; nvidia-smi(1) gives exit code 9 for a
driver that is not loaded; systemctl(1) gives `show --property` and `is-enabled`.
"""

import os
import subprocess
from dataclasses import dataclass, field

NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."


@dataclass(frozen=True)
class GpuNode:
    manager: str | None = "active"  # the ActiveState of nvidia-fabricmanager.service; None if there is no such unit
    job: str = ""
    fabrics: list = field(default_factory=lambda: [("Completed", "Success")] * 8)  # each GPU's state and status
    cuda_error: int = 0

    def nvidia_smi(self):
        if not self.fabrics:
            return f'#!/bin/sh\necho "{NO_DRIVER}"\nexit 9\n'
        listing = "".join(f"GPU {n}: NVIDIA H100 80GB HBM3 (UUID: GPU-{n})\n" for n in range(len(self.fabrics)))
        report = "".join(
            f"GPU 00000000:{n:02}:00.0\n"
            f"        {'GPU Fabric GUID':34}: N/A\n"
            f"    {'Performance State':38}: P0\n"
            f"    Fabric\n        {'State':34}: {state}\n        {'Status':34}: {status}\n"
            for n, (state, status) in enumerate(self.fabrics)
        )
        return f'#!/bin/sh\ncase $1 in\n-L) printf "{listing}" ;;\n-q) printf "{report}" ;;\n*) exit 2 ;;\nesac\n'

    def systemctl(self):
        return f"""#!/bin/sh
case "$*" in
"is-enabled --quiet nvidia-fabricmanager.service") exit {0 if self.manager else 1} ;;
"show --property=ActiveState nvidia-fabricmanager.service") echo ActiveState={self.manager or "inactive"} ;;
"show --property=Job nvidia-fabricmanager.service") echo Job={self.job} ;;
*) exit 1 ;;
esac
"""

    def install(self, folder):
        """Gives an environment in which these are the programs that a shell finds."""
        programs = {"nvidia-smi": self.nvidia_smi(), "systemctl": self.systemctl(), "sudo": "#!/bin/sh\nexit 1\n"}
        for name, text in programs.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        source = f"int cuInit(unsigned flags) {{ return {self.cuda_error}; }}"
        subprocess.run(
            ["cc", "-shared", "-xc", "-o", folder / "libcuda.so.1", "-"], input=source, text=True, check=True
        )
        return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(folder)}
