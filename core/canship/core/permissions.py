"""Restricts the files that canship creates to their owner."""

import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700


def revoke_public_access(paths: Iterable[Path]) -> None:
    """Restrict each existing path to its owner, if its mode grants "others" any permission.

    A mode that grants only the group access is the owner's choice, and is preserved.
    """
    for path in paths:
        with suppress(OSError):  # It is absent, another user's, or on a read-only file system.
            mode = stat.S_IMODE(path.stat().st_mode)
            if mode & stat.S_IRWXO:
                path.chmod(mode & ~(stat.S_IRWXG | stat.S_IRWXO))
