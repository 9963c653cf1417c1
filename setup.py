"""Builds the two extension modules. pyproject.toml has the package metadata.

MRFAST_SANITIZE=address,undefined (or thread) builds them with those sanitizers.
`python setup.py -q compile_flags` prints the flags that other C++ tools need, and
`python setup.py -q link_flags` prints the static libraries.

Object files are in one directory per architecture and sanitizer setting, which all Python versions
share. A source that includes Python.h is compiled through a generated file in a directory per
Python version, so each version has its own object file for it.
"""

import os
import platform
import sys
import sysconfig
from importlib.metadata import files
from pathlib import Path
from typing import ClassVar

import pybind11
from Cython.Build import cythonize
from pybind11.setup_helpers import ParallelCompile
from setuptools import Command, Extension, setup
from setuptools.command.build_ext import build_ext

if sys.platform != "linux":
    sys.exit("mrfast runs only on Linux; elsewhere, use a container or WSL.")


def find_package_file(package: str, suffix: str) -> Path:
    """Return the file of the build requirement `package` whose path ends with `suffix`."""
    matches = (file for file in files(package) or () if file.match(suffix))
    return Path(next(matches).locate()).resolve()


def list_files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


INCLUDE_DIRECTORIES = [
    find_package_file("pysimdjson", "simdjson/simdjson.cpp").parent,
    find_package_file("pcre2", "pcre2/pcre2.h").parent,
    find_package_file("pyarrow", "arrow/vendored/xxhash/xxhash.h").parent,
    find_package_file("pyarrow", "arrow/c/abi.h").parents[2],
    pybind11.get_include(),
    sysconfig.get_path("include"),
]
STATIC_LIBRARIES = [
    str(find_package_file("pcre2", "libpcre2-8.a")),
    # The linker takes only LZ4's object file from this archive.
    str(find_package_file("blosc2", "libblosc2.a")),
]
LANGUAGE_FLAGS = ["-std=c++20", "-Icsrc", *(f"-isystem{path}" for path in INCLUDE_DIRECTORIES)]
CODEGEN_FLAGS = [
    "-O2",
    "-g0",
    "-fvisibility=hidden",
    "-fno-plt",
    # CPython never fuses a multiply with an add, and compiled code must give the same results.
    "-ffp-contract=off",
    # SLP vectorization would merge the two stores of a Value; see Value::operator=.
    "-fno-tree-slp-vectorize",
    # NumPy has the same baseline: POPCNT and SSE4.2, in every x86_64 processor since 2011.
    # On aarch64, char must be signed as it is on x86_64.
    "-march=x86-64-v2" if platform.machine() == "x86_64" else "-fsigned-char",
]
SANITIZERS = os.environ.get("MRFAST_SANITIZE", "")
SANITIZER_FLAGS = (
    [f"-fsanitize={SANITIZERS}", "-fno-sanitize-recover=all", "-O1", "-g1"] if SANITIZERS else []
)
COMPILE_FLAGS = [*LANGUAGE_FLAGS, *CODEGEN_FLAGS, *SANITIZER_FLAGS, "-MMD"]

OBJECT_DIRECTORY = f"build/objects-{sysconfig.get_config_var('MULTIARCH')}{SANITIZERS}"
GENERATED_DIRECTORY = f"build/generated-{sysconfig.get_config_var('SOABI')}{SANITIZERS}"


def generate_unit(name: str, paths: list[str]) -> str:
    """Write the translation unit `name`, which includes `paths`, and return its path."""
    unit = Path(GENERATED_DIRECTORY, f"{name}.cpp")
    text = "".join(f'#include "{Path(path).relative_to("csrc")}"\n' for path in paths)
    if not unit.exists() or unit.read_text() != text:
        unit.parent.mkdir(parents=True, exist_ok=True)
        unit.write_text(text)
    return str(unit)


def is_per_record_code(path: Path) -> bool:
    """Whether the source `path` in csrc/bindings implements a header, as the VM's callbacks do."""
    return path.stem != "module" and path.with_suffix(".h").exists()


# pybind11 costs about 6 s for each translation unit, so the files that use it form two units, and
# names in their anonymous namespaces must differ. Per-record code has its own unit because the
# compiler inlines less in a large one.
OBJECTS_SOURCE = "csrc/bindings/objects.cpp"
BINDING_SOURCES = list_files("csrc/bindings/**/*.cpp")
PYBIND_SOURCES = [path for path in BINDING_SOURCES if path != OBJECTS_SOURCE]
PER_RECORD_SOURCES = [path for path in PYBIND_SOURCES if is_per_record_code(Path(path))]
PYBIND_UNITS = [
    generate_unit("bindings", [path for path in PYBIND_SOURCES if path not in PER_RECORD_SOURCES]),
    generate_unit("per_record", PER_RECORD_SOURCES),
]
OBJECTS_UNIT = generate_unit("objects", [OBJECTS_SOURCE])
# setuptools compiles only files with a source suffix, so this header is a .cpp file.
PRECOMPILED_HEADER = generate_unit("precompiled", ["csrc/precompiled.h"])
EXTENSION_FLAGS = [*COMPILE_FLAGS, "-include", PRECOMPILED_HEADER]


def make_extension(name: str, sources: list[str], libraries: list[str]) -> Extension:
    return Extension(
        f"mrfast._native.{name}",
        sources,
        depends=["setup.py", *BINDING_SOURCES, *list_files("csrc/**/*.h")],
        language="c++",
        extra_compile_args=EXTENSION_FLAGS,
        extra_link_args=["-Wl,--exclude-libs,ALL", *SANITIZER_FLAGS],
        extra_objects=libraries,
    )


def is_outdated(object_path: str, _source_path: str) -> bool:
    """Whether an object file is older than setup.py or than a file that the compiler read."""
    try:
        rule = Path(object_path).with_suffix(".d").read_text()
        dependencies = ["setup.py", *rule.replace("\\\n", " ").split()[1:]]
        return max(map(os.path.getmtime, dependencies)) > os.path.getmtime(object_path)
    except OSError:
        return True


class BuildExtensions(build_ext):
    """Precompiles the standard headers, then compiles all outdated sources in parallel."""

    def build_extensions(self) -> None:
        self.build_temp = OBJECT_DIRECTORY
        core_count = len(os.sched_getaffinity(0))
        with ParallelCompile(default=core_count, needs_recompile=is_outdated):
            self.precompile_header()
            # One queue for both extensions keeps all cores busy. The slowest unit sorts first.
            sources = {path for extension in self.extensions for path in extension.sources}
            self.compiler.compile(
                sorted(sources), OBJECT_DIRECTORY, debug=self.debug, extra_postargs=EXTENSION_FLAGS
            )
            super().build_extensions()

    def precompile_header(self) -> None:
        (output,) = self.compiler.compile(
            [PRECOMPILED_HEADER],
            OBJECT_DIRECTORY,
            debug=self.debug,
            extra_preargs=["-x", "c++-header"],
            extra_postargs=COMPILE_FLAGS,
        )
        # For `-include HEADER`, both GCC and Clang look for HEADER.gch.
        link = Path(f"{PRECOMPILED_HEADER}.gch")
        if not link.is_symlink():
            link.symlink_to(os.path.relpath(output, link.parent))


class PrintFlags(Command):
    """Prints the `flags` of a subclass on one line."""

    flags: ClassVar[list[str]]
    user_options: ClassVar[list[str]] = []

    def initialize_options(self) -> None:
        """The command has no options."""

    finalize_options = initialize_options

    def run(self) -> None:
        print(*self.flags)


class PrintCompileFlags(PrintFlags):
    description = "print the C++ language and include flags"
    flags = LANGUAGE_FLAGS


class PrintLinkFlags(PrintFlags):
    description = "print the paths of the static libraries"
    flags = STATIC_LIBRARIES


CORE_SOURCES = [path for path in list_files("csrc/**/*.cpp") if path not in BINDING_SOURCES]
CORE = make_extension("_core", [*PYBIND_UNITS, OBJECTS_UNIT, *CORE_SOURCES], STATIC_LIBRARIES)
# cythonize() gets only the .pyx file: it copies other sources, which would be compiled again.
(CYTHON_OUTPUT,) = cythonize(
    Extension("mrfast._native._loops", ["mrfast/_native/_loops.pyx"], language="c++"),
    build_dir=GENERATED_DIRECTORY,
    quiet=True,
)
SHARED_SOURCES = [OBJECTS_UNIT, *list_files("csrc/base/*.cpp", "csrc/value/*.cpp")]
LOOPS = make_extension("_loops", [*CYTHON_OUTPUT.sources, *SHARED_SOURCES], [])

setup(
    ext_modules=[CORE, LOOPS],
    cmdclass={
        "build_ext": BuildExtensions,
        "compile_flags": PrintCompileFlags,
        "link_flags": PrintLinkFlags,
    },
)
