"""What SQLite must be told of the place where a run lies."""

from pathlib import Path, PurePath
from urllib.parse import quote

_MOUNTS = Path("/proc/mounts")
_SHARED = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs", "fuse.gluster")


def uri_of(path: PurePath) -> str:
    """`as_uri` would make a Windows share's server the URI's host, which SQLite refuses."""
    text = quote(path.as_posix().encode(errors="surrogateescape"), safe="/:")
    return f"file://{'' if text.startswith('/') else '/'}{text}"


def network_file_system(folder: PurePath) -> str | None:
    """Its kind. SQLite's write-ahead log needs shared memory, which two machines don't have."""
    if folder.drive.startswith("\\\\"):
        return "a Windows share"
    try:
        lines = _MOUNTS.read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return None
    kinds = {PurePath(at.replace("\\040", " ")): kind for _, at, kind, *_ in map(str.split, lines)}
    kind = next((kinds[each] for each in (folder, *folder.parents) if each in kinds), "")
    return kind if kind.startswith(_SHARED) else None
