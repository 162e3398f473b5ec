"""The sandbox on macOS. It has never run there, so only its self-test stands for it."""

import os
from contextlib import AbstractAsyncContextManager
from itertools import chain
from pathlib import Path

from anyio.abc import Process

from locum.server.sandbox.commands import BASH, start_supervised
from locum.server.sandbox.mounts import SandboxPlan

EXECUTABLE = "/usr/bin/sandbox-exec"
BASE_PROFILE = """
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
    (global-name "com.apple.system.opendirectoryd.libinfo")
    (global-name "com.apple.system.opendirectoryd.membership")
    (global-name "com.apple.system.notification_center")
    (global-name "com.apple.system.logger")
    (global-name "com.apple.logd")
    (global-name "com.apple.bsd.dirhelper"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
    (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write-data file-ioctl
    (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
"""
NETWORK_PROFILE = """
(allow system-socket)
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow mach-lookup
    (global-name "com.apple.SystemConfiguration.DNSConfiguration")
    (global-name "com.apple.SystemConfiguration.configd")
    (global-name "com.apple.networkd")
    (global-name "com.apple.ocspd")
    (global-name "com.apple.trustd.agent"))
"""
# A later rule overrides an earlier one, as a later mount does.
DENIED = ["deny file-read* file-write* file-link"]
RULES = {
    "read": ["allow file-read* file-map-executable", "deny file-write* file-link"],
    "write": ["allow file-read* file-map-executable file-write* file-link"],
    "temporary": DENIED,
    "masked_file": DENIED,
    "masked_folder": ["deny file-read-data file-read-xattr file-write* file-link"],
}


class Seatbelt:
    """Runs a command under a profile that denies all that the plan does not allow."""

    name = "sandbox-exec"
    can_relocate = False
    has_own_loopback = False

    def find(self, search_path: str) -> str | None:
        return EXECUTABLE if os.path.exists(EXECUTABLE) else None

    def start(self, executable: str, plan: SandboxPlan, command: str) -> AbstractAsyncContextManager[Process]:
        # The supervisor runs outside the sandbox, in isolated mode, so the plan's variables cannot steer it.
        return start_supervised([executable, *options(plan), *BASH, command], plan.env, plan.folder.source)

    def remedy(self, executable: str | None, fault: str) -> str:
        return "Sandboxes do not nest on macOS, so start Locum outside any other. If it is, please report this."


def options(plan: SandboxPlan) -> list[str]:
    """The profile, and its paths. Each path is a parameter, so that no file's name is ever read as a rule."""
    rules = [BASE_PROFILE]
    parameters: list[str] = []

    def parameter(path: Path) -> str:
        name = f"PATH_{len(parameters)}"
        parameters.append(f"-D{name}={path}")
        return f'(param "{name}")'

    for mount in plan.mounts:
        path = parameter(mount.target)
        rules += [f"({rule} (subpath {path}))" for rule in RULES[mount.kind]]
        if mount.kind == "write":
            rules.append(f"(allow network-bind network-inbound network-outbound (subpath {path}))")
        else:
            rules.append(f"(deny network-outbound (subpath {path}))")
    writable = [mount.target for mount in plan.mounts if mount.kind == "write"]
    for folder in chain(*plan.pinned.values(), writable):
        rules.append(f"(deny file-write-unlink (literal {parameter(folder)}))")
    if plan.network:
        rules.append(NETWORK_PROFILE)
    return [*parameters, "-p", "\n".join(rules)]
