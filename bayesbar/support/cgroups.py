"""The memory and CPU limits of this process's Linux control groups, as containers and SLURM set them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_MOUNT_POINT = Path("/sys/fs/cgroup")


def read_memory_limit() -> float:
    """The lowest hard limit in bytes, or infinity."""
    limits = [
        _read_limit(directory / name)
        for directory in _list_directories("memory")
        for name in ("memory.max", "memory.limit_in_bytes")  # versions 2 and 1
    ]
    return min((limit[0] for limit in limits if limit), default=math.inf)


@cache  # every parallel loop asks
def read_cpu_limit() -> float:
    """The lowest quota in CPUs, which may be a fraction, or infinity."""
    limits = [
        _read_limit(directory / "cpu.max")
        or _read_limit(directory / "cpu.cfs_quota_us", directory / "cpu.cfs_period_us")
        for directory in _list_directories("cpu")
    ]
    return min((quota / period for quota, period in filter(None, limits)), default=math.inf)


def _list_directories(controller: str) -> Iterator[Path]:
    """The process's group and its ancestors, whose limits apply too. A container may mount only the root."""
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIP_FILE.read_text("utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 lists none
                path = PurePosixPath(group.lstrip("/"))
                mount_point = _MOUNT_POINT / controller if controllers else _MOUNT_POINT
                yield from (mount_point / ancestor for ancestor in (path, *path.parents))


def _read_limit(*paths: Path) -> list[int]:
    """The numbers in these files. Empty if there is no limit: a missing file, "max" or -1."""
    try:
        numbers = [int(word) for path in paths for word in path.read_text("ascii").split()]
    except OSError, ValueError:
        return []
    return numbers if all(number > 0 for number in numbers) else []
