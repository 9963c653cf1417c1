"""Archives a job with its user modules and data files, for extraction on other machines."""

import ast
import importlib.util
import io
import os
import sys
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder

from mrfast import storage
from mrfast.errors import UsageError
from mrfast.executors import serialization
from mrfast.process_state.imports import activate_scope
from mrfast.process_state.module_files import is_library_path
from mrfast.tasks.base import JobContext

FILE_NAME = "bundle.tar"


def write_bundle(job_context: JobContext, files: Sequence[str]) -> None:
    """Write the bundle to the spill directory. Its first member is the serialized job."""
    local_directory = job_context.local_directory or job_context.spill_directory
    scope = job_context.inherited.scope
    portable_context = job_context._replace(
        shared_paths=(), local_directory=job_context.local_directory and ""
    )
    serialized_job = serialization.serialize_job(
        portable_context, job_context.inherited, is_bundled=True
    )
    payload = serialized_job.payload
    imported = (
        name
        for lines in serialized_job.sources.values()
        for name in _list_imports("".join(lines), "")
    )
    with activate_scope(scope):
        members = _find_user_modules([*serialized_job.modules, *imported])
    members |= {_get_member_name(name): name for name in files}
    local_path = os.path.join(local_directory, FILE_NAME)
    with tarfile.open(local_path, "w", dereference=True) as archive:
        job = tarfile.TarInfo("job")
        job.size = len(payload)
        archive.addfile(job, io.BytesIO(payload))
        for name, path in members.items():
            archive.add(path, name, filter=_normalize_member)
    bundle_path = os.path.join(job_context.spill_directory, FILE_NAME)
    storage.get_file_system(bundle_path).move_from_local(local_path, bundle_path)


def extract_bundle(spill_directory: str, target_directory: str) -> bytes:
    """Extract the modules and files to `target_directory`, and return the serialized job."""
    with (
        storage.open_reader(os.path.join(spill_directory, FILE_NAME)) as file,
        tarfile.open(fileobj=file) as archive,
    ):
        job, *files = archive.getmembers()
        # The `filter` parameter needs Python 3.11.4. The job is a pickle, so it is trusted anyway.
        archive.extraction_filter = _keep_member
        archive.extractall(target_directory, files)
        payload = archive.extractfile(job)
        assert payload is not None
        return payload.read()


def _keep_member(member: tarfile.TarInfo, _: str) -> tarfile.TarInfo:
    return member


def _get_member_name(path: str) -> str:
    name = os.path.relpath(path)
    if name.split(os.sep)[0] == os.pardir:
        raise UsageError(f"cannot copy {path} to the cluster: it is outside the working directory")
    if not os.path.exists(path):
        raise UsageError(f"cannot copy {path} to the cluster: no such file")
    return name


def _normalize_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if os.path.basename(member.name).startswith(".mrfast-"):
        return None
    # Only root applies the owner on extraction. The worker must be able to delete the files.
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    member.mode = member.mode & 0o755 | (0o700 if member.isdir() else 0o600)
    return member


def _find_user_modules(names: Iterable[str]) -> dict[str, str]:
    """Map archive names to the files of the user modules that `names` transitively import."""
    files = {}
    pending, seen = list(names), {"", "__main__"}
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        spec = _find_spec(name)
        if spec is None or not spec.has_location or not spec.origin or is_library_path(spec.origin):
            continue
        directories = name.split(".")[: -1 if spec.submodule_search_locations is None else None]
        files[os.path.join(*directories, os.path.basename(spec.origin))] = spec.origin
        if spec.origin.endswith(".py"):
            with open(spec.origin, "rb") as file:
                pending += _list_imports(file.read(), spec.parent or "")
    return files


def _find_spec(name: str) -> ModuleSpec | None:
    """Like importlib.util.find_spec, but without executing the parent packages."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent = name.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(name)
    directories = getattr(_find_spec(parent), "submodule_search_locations", None)
    # Search by the unqualified name, since a namespace package looks up its parent in sys.modules.
    spec = PathFinder.find_spec(name.rpartition(".")[2], list(directories)) if directories else None
    if spec is not None:
        spec.name = name
    return spec


def _list_imports(source: str | bytes, package: str) -> Iterator[str]:
    """Yield the names that `source` may import, including imports inside functions."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)
