"""Gives a new output the owner, group, mode and ACLs of the output that it replaces.

The new files are still in a private temporary directory when the permissions are set, so they are
never accessible with other permissions. Where the old permissions cannot be reproduced exactly, the
new permissions are narrower.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from mrfast.errors import add_path_to_errors

_POSIX_ACLS = "system.posix_acl_access", "system.posix_acl_default"
_ACLS = (*_POSIX_ACLS, "system.nfs4_acl")
_ACL_ABSENT = errno.ENODATA, errno.ENOTSUP
_PART_PREFIX = "part-"


class Permissions(NamedTuple):
    owner: int
    group: int
    mode: int
    acls: Mapping[str, bytes]  # keyed by the name of the extended attribute

    def restrict_to_owner(self) -> "Permissions":
        return self._replace(mode=self.mode & stat.S_IRWXU, acls={})

    def intersect_permissions(self, other: "Permissions") -> "Permissions":
        """Return permissions that grant nothing that `self` or `other` denies."""
        common = self._replace(mode=self.mode & other.mode)
        if (self.group, self.acls) != (other.group, other.acls):
            common = common.restrict_to_owner()
        if self.owner != other.owner:
            common = common._replace(owner=os.geteuid())
        return common


def read_permissions(path: str) -> Permissions:
    status = os.stat(path)
    acls = {}
    for name in _ACLS:
        try:
            acls[name] = os.getxattr(path, name)
        except OSError as error:
            if error.errno not in _ACL_ABSENT:
                raise
    return Permissions(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), acls)


def match_permissions(new: str, old: str) -> Iterator[tuple[str, Permissions | None]]:
    """Yield each path in the directory `new`, children first, with the permissions it must get.

    A path gets the permissions of the same relative path in `old`. Records may move between parts,
    so each part gets the intersection of the old parts of its directory. A file with no counterpart
    gets the intersection of all old files, or None if there are none.
    """
    fallback = _intersect_permissions(_list_effective_permissions(old))
    for directory, _, names in os.walk(new, topdown=False):
        counterpart = old + directory.removeprefix(new)
        has_counterpart = os.path.isdir(counterpart)
        old_names = os.listdir(counterpart) if has_counterpart else []
        old_files = {
            name: read_permissions(path)
            for name in old_names
            if os.path.isfile(path := os.path.join(counterpart, name))
        }
        part_permissions = _intersect_permissions(
            permissions for name, permissions in old_files.items() if name.startswith(_PART_PREFIX)
        )
        for name in names:
            permissions = part_permissions if name.startswith(_PART_PREFIX) else old_files.get(name)
            yield os.path.join(directory, name), permissions or fallback
        yield directory, read_permissions(counterpart if has_counterpart else old)


def _intersect_permissions(permissions: Iterable[Permissions]) -> Permissions | None:
    items = list(permissions)
    return reduce(Permissions.intersect_permissions, items) if items else None


def _list_effective_permissions(root: str) -> Iterator[Permissions]:
    """Yield the permissions of each file below `root`, restricted by those of its subdirectory."""
    root_permissions = read_permissions(root)
    for directory, _, names in os.walk(root):
        parent = read_permissions(directory)
        # A class of users without the search bit on the directory has no access to its files.
        limit = parent._replace(mode=(parent.mode & 0o111) * 0o7)
        for name in names:
            permissions = read_permissions(os.path.join(directory, name))
            yield (
                permissions
                if parent == root_permissions
                else permissions.intersect_permissions(limit)
            )


def sync_path(path: str, permissions: Permissions | None = None) -> None:
    """Apply `permissions`, if given, and flush the file or directory `path` to its disk."""
    # Open before applying `permissions`, which may deny reading.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with add_path_to_errors(path):
            if permissions is not None:
                _apply_permissions(descriptor, permissions)
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _apply_permissions(descriptor: int, permissions: Permissions) -> None:
    """Set `permissions` on an open file or directory, as far as this process is allowed to."""
    # The owner and the group are set separately, since a user who cannot change the owner may be
    # able to change the group.
    for owner, group in ((-1, permissions.group), (permissions.owner, -1)):
        with suppress(OSError):  # the result is checked below
            os.chown(descriptor, owner, group)
    status = os.stat(descriptor)
    if status.st_uid != permissions.owner:
        permissions = permissions._replace(mode=permissions.mode & ~stat.S_ISUID)
    if status.st_gid != permissions.group:
        # Users move between the classes "group" and "other", so each class gets only the
        # permissions that both had.
        shared = permissions.mode & permissions.mode >> 3 & 0o7
        mode = permissions.mode & (stat.S_IRWXU | stat.S_ISVTX) | shared * 0o11
        narrowed = permissions._replace(mode=mode)
        permissions = narrowed.restrict_to_owner() if permissions.acls else narrowed
    try:
        _set_mode_and_acls(descriptor, permissions)
    except OSError:
        if not permissions.acls:
            raise
        # An ACL can name a user that this user namespace does not map.
        _set_mode_and_acls(descriptor, permissions.restrict_to_owner())


def _set_mode_and_acls(descriptor: int, permissions: Permissions) -> None:
    # Remove the ACLs inherited from the default ACL of the output's parent directory.
    for name in _POSIX_ACLS:
        try:
            os.removexattr(descriptor, name)
        except OSError as error:
            if error.errno not in _ACL_ABSENT:
                raise
    if stat.S_IMODE(os.stat(descriptor).st_mode) != permissions.mode:
        os.chmod(descriptor, permissions.mode)
    for name, acl in permissions.acls.items():
        os.setxattr(descriptor, name, acl)
