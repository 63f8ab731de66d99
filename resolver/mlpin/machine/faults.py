"""What each fault of the NVIDIA driver means, and how to mend it."""

from __future__ import annotations

from mlpin.machine.model import Fault, Machine
from mlpin.matrix.finding import Finding, Severity

_FAULTS: dict[Fault, tuple[str, str, str]] = {  # what is wrong, what the user would see, the remedy
    "not-installed": (
        "this machine has an NVIDIA card but no NVIDIA driver",
        "RuntimeError: Found no NVIDIA driver on your system.",
        "Install NVIDIA's driver and reboot.",
    ),
    "not-loaded": (
        "the NVIDIA driver is installed but not running",
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
        "Run `sudo modprobe nvidia`. After a kernel update, rebuild the module with `sudo dkms autoinstall`; "
        "under Secure Boot it must also be signed.",
    ),
    "mismatch": (
        "the NVIDIA libraries and the loaded kernel module are of different versions",
        "Failed to initialize NVML: Driver/library version mismatch",
        "Reboot, to load the module of the updated driver. In a container, remove driver libraries from the image.",
    ),
    "no-libcuda": (
        "the NVIDIA driver runs, but its CUDA library (libcuda) is missing",
        "RuntimeError: Found no NVIDIA driver on your system.",
        "Install the driver's compute libraries. In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
    ),
    "blocked": (
        "this process is denied access to the NVIDIA GPU",
        "Failed to initialize NVML: GPU access blocked by the operating system",
        "Check the permissions of /dev/nvidia* (/dev/dxg under WSL2), and that the job or container was given a GPU.",
    ),
    "lost": (
        "an NVIDIA GPU no longer answers on the bus",
        "Unable to determine the device handle for GPU: GPU is lost.",
        "Reboot. If it happens again, look for Xid 79 in the kernel log and check the card's power and cooling.",
    ),
    "hung": (
        "the NVIDIA driver does not answer",
        "",
        "See whether nvidia-smi hangs too, and look for Xid errors in the kernel log; a reboot usually clears it. "
        "To lock meanwhile, name the card with --gpu.",
    ),
    "failing": (
        "the NVIDIA driver answers with an error",
        "Failed to initialize NVML: Unknown Error",
        "Run nvidia-smi for the details. A running container can lose its GPUs when systemd reloads; restart it.",
    ),
}


def driver_finding(machine: Machine, severity: Severity) -> Finding | None:
    if machine.fault is None:
        return None
    message, error, remedy = _FAULTS[machine.fault]
    if machine.wsl and machine.fault in ("not-installed", "not-loaded", "mismatch"):
        remedy = "Update the driver in Windows and remove any Linux NVIDIA driver from WSL2; then run `wsl --shutdown`."
    elif machine.platform == "windows":
        remedy = "Restart Windows; if that does not help, install NVIDIA's driver again."
    return Finding(
        id=f"driver-{machine.fault}",
        severity=severity,
        packages=("torch",),
        message=message,
        why="No choice of versions mends this.",
        error=error,
        evidence="ran",
        remedy=remedy,
    )
