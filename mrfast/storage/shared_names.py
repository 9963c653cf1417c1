"""Names for temporary directories on shared storage, where locks are missing or per machine.

A name encodes the machine and the process that created the directory, and the creation time. That
machine can test whether the process has exited; other machines wait for ABANDONED_SECONDS.
"""

import os
import re
import time

TEMPORARY_PREFIX = ".mrfast-"
ABANDONED_SECONDS = 30 * 24 * 3600

_NAME_PATTERN = r"\.mrfast-([0-9a-f]{16})-(\d+)-(\d+)-[0-9a-f]{16}"


def _get_machine_id() -> str:
    """Identify the boot and the PID namespace, which are the scope of a process id."""
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
        return f"{file.read(8)}{os.stat('/proc/self/ns/pid').st_ino % 2**32:08x}"


def generate_name() -> str:
    return f".mrfast-{_get_machine_id()}-{os.getpid()}-{int(time.time())}-{os.urandom(8).hex()}"


def is_abandoned(name: str) -> bool:
    if not name.startswith(TEMPORARY_PREFIX) or not (match := re.fullmatch(_NAME_PATTERN, name)):
        return False
    if match[1] != _get_machine_id():
        return time.time() - int(match[3]) > ABANDONED_SECONDS
    try:
        os.kill(int(match[2]), 0)
    except (PermissionError, OverflowError):
        return False
    except ProcessLookupError:
        return True
    return False
