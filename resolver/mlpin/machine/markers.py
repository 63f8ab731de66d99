"""A target in the terms of installers: PEP 508 markers, and uv's platform names."""

from __future__ import annotations

from mlpin.machine.model import Target, numbers

ASSUMED_GLIBC = "2.28"
"""Where none is stated: what current torch wheels need, and what uv assumes."""

_UV_GLIBC_MINORS = (17, 28, *range(31, 41))
_MARKERS = ("os_name", "sys_platform", "platform_system", "platform_machine")
_SYSTEMS = {
    "linux": ("posix", "linux", "Linux", "x86_64"),
    "linux-aarch64": ("posix", "linux", "Linux", "aarch64"),
    "windows": ("nt", "win32", "Windows", "AMD64"),
    "macos": ("posix", "darwin", "Darwin", "arm64"),
    "macos-x86_64": ("posix", "darwin", "Darwin", "x86_64"),
}
_UV_NAMES = {
    "windows": "x86_64-pc-windows-msvc",
    "macos": "aarch64-apple-darwin",
    "macos-x86_64": "x86_64-apple-darwin",
}


def platform_markers(platform: str) -> dict[str, str]:
    return dict(zip(_MARKERS, _SYSTEMS[platform], strict=True))


def marker_environment(target: Target) -> dict[str, str]:
    return {
        **platform_markers(target.platform),
        "implementation_name": "cpython",
        "implementation_version": f"{target.python}.0",
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_version": "",
        "python_full_version": f"{target.python}.0",
        "python_version": target.python,
    }


def oldest_glibc(target: Target) -> str | None:
    """None where no machine states one."""
    return min((machine.glibc for machine in target.machines if machine.glibc), key=numbers, default=None)


def uv_platform(target: Target) -> str:
    """For `--python-platform`. uv has names for only some glibc versions, so this rounds down to one."""
    if target.platform in _UV_NAMES:
        return _UV_NAMES[target.platform]
    minor = numbers(oldest_glibc(target) or ASSUMED_GLIBC)[1]
    named = max((known for known in _UV_GLIBC_MINORS if known <= minor), default=_UV_GLIBC_MINORS[0])
    return f"{platform_markers(target.platform)['platform_machine']}-manylinux_2_{named}"
