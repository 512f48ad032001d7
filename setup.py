"""Compile the kernels. Everything else about the package is in pyproject.toml.

With LGBIN_CHECK_BOUNDS=1, every index into an array is checked, which is slow.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Options
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = "polars_lgbin._kernels"
SHARED = "_lgbin_cython"  # Cython also puts this bare name into `sys.modules`.
CHECKS = os.environ.get("LGBIN_CHECK_BOUNDS") == "1"
DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    "cdivision": True,  # Floats divide as IEEE 754 says, with no ZeroDivisionError.
    "wraparound": False,
    "boundscheck": CHECKS,
    "initializedcheck": CHECKS,
    "auto_pickle": False,
    "binding": False,
}

# Results must be the same bits everywhere, so no flag may fuse or reorder arithmetic on floats.
# Without traps and errno, the compiler can vectorise loops that have conditions in them.
FLAGS = {
    "unix": [
        "-O3",
        "-g0",
        "-ffp-contract=off",
        "-fno-trapping-math",
        "-fno-math-errno",
    ],
    "msvc": ["/O2", "/fp:precise"],
}
AVX2 = {"unix": "-mavx2", "msvc": "/arch:AVX2"}


def extension(name: str, source: str) -> Extension:
    """One build serves Python 3.11 and all later versions."""
    stable_abi = [("Py_LIMITED_API", "0x030B0000")]
    return Extension(f"{KERNELS}.{name}", [source], define_macros=stable_abi, py_limited_api=True)


def with_avx2(plain: Extension) -> Extension:
    """The same module in a folder that `_kernels/__init__.py` prefers, if the processor allows."""
    source = Path(plain.sources[0])
    # Each build needs a file of its own, as its object file is named after that.
    copy = shutil.copy(source, source.with_stem(f"{source.stem}_avx2"))
    return extension(f"avx2.{source.stem}", str(copy))


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel, self.force = True, True

    def build_extension(self, ext: Extension) -> None:
        kind = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        ext.extra_compile_args = FLAGS[kind] + [AVX2[kind]] * (".avx2." in ext.name)
        ext.libraries = ["m"] * (kind == "unix")
        super().build_extension(ext)

    def copy_file(self, infile: str, outfile: str, *args: object, **options: object) -> object:
        Path(outfile).parent.mkdir(exist_ok=True)  # A clone has no folder `avx2` yet.
        return super().copy_file(infile, outfile, *args, **options)


if sys.maxsize < 2**32:
    sys.exit("polars_lgbin needs a 64-bit Python")

Options.docstrings = False
sources = sorted(Path(*KERNELS.split(".")).glob("[!_]*.py"))
shared, *modules = cythonize(
    # Cython's own code for memoryviews is compiled once, into a module that the others share.
    [extension(SHARED, f"{SHARED}.c"), *(extension(each.stem, str(each)) for each in sources)],
    shared_utility_qualified_name=f"{KERNELS}.{SHARED}",
    compiler_directives=DIRECTIVES,
    build_dir="build",
    force=True,
)
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    modules += [with_avx2(each) for each in modules]

setup(
    ext_modules=[shared, *modules],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
