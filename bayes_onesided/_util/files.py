"""Writing a file whole or not at all."""

import os
import secrets
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_DRAFT = ".saving-"


def checked_destination(path: str | os.PathLike[str]) -> Path:
    """Return the path with `~` expanded, or refuse it before any long work is done."""
    target = Path(path).expanduser()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {os.fspath(path)!r}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {os.fspath(path)!r}: it is a folder. Name a file.")
    return target


def write_atomically(path: str | os.PathLike[str], content: bytes | memoryview) -> Path:
    """Write beside the target and then rename, so that a failure leaves any old file as it was.

    A file that is replaced keeps its permissions, and a link keeps pointing at it.
    """
    target = checked_destination(path)
    if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
        target.write_bytes(content)
        return target
    real = target.resolve()
    old = real.stat() if real.exists() else None
    _remove_abandoned_drafts(real.parent)
    draft = real.with_name(f"{_DRAFT}{secrets.token_hex(8)}")
    mode = 0o666 if old is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with suppress(OSError):  # Some network drives have no locks.
                _lock(file, wait=True)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            if old is not None:
                _copy_permissions(old, draft)
            if sys.platform == "win32":  # It cannot rename an open file.
                file.close()
            draft.replace(real)
    except OSError as error:
        error.filename = os.fspath(target)
        raise
    finally:
        draft.unlink(missing_ok=True)
    return target


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete what a killed process had half written, since that may hold applicants' rows.

    A live writer locks its draft before the first byte, and the system frees a dead one's lock.
    """
    for draft in folder.glob(_DRAFT + "[0-9a-f]" * 16):
        with suppress(OSError):
            if draft.is_file() and draft.stat().st_size:
                with draft.open("rb") as file:
                    _lock(file, wait=False)
                draft.unlink()


def _lock(file: BinaryIO, *, wait: bool) -> None:
    """Lock a file until it is closed. Windows needs no lock, as it deletes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if hasattr(os, "chown"):
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, *owner)
    if draft.stat().st_gid != old.st_gid:  # What one group was allowed must not pass to another.
        mode &= ~stat.S_IRWXG
    draft.chmod(mode)
