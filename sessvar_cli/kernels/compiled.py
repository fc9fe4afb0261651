"""The decorators for compiled kernels."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import TypeVar, cast

import llvmlite.binding
import numba
from numba.misc.appdirs import user_cache_dir

from sessvar_cli.kernels import simd

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., object])
# Without numba's runtime a kernel cannot make arrays, counts no references, and compiles faster.
OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _cache_folder() -> str:
    """One folder per processor type, so that unlike nodes sharing a home never race on one cache index.

    The name also covers the SIMD helpers and the options here, since numba watches only a kernel's own file.
    """
    root = numba.config.CACHE_DIR or user_cache_dir("sessvar")
    flavour = hashlib.sha256(simd.FEATURES.encode())
    for name in ("simd.py", "compiled.py"):
        flavour.update(files(__package__).joinpath(name).read_bytes())
    return str(Path(root, f"{llvmlite.binding.get_host_cpu_name()}-{flavour.hexdigest()[:8]}"))


_CACHE = _cache_folder()


@cache
def _announce() -> None:
    log.info("Compiling for this processor. Each step does so on its first use, for a second or two.")


def _announced(compile: Callable[..., object], *signature: object) -> object:
    _announce()
    return compile(*signature)


def inlined(function: F) -> F:
    """A part of a kernel in the same file."""
    return cast(F, numba.njit(inline="always", **OPTIONS)(function))


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    compiled._compiler.compile = partial(_announced, compiled._compiler.compile)  # called only if it is not on disk
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the home folder nor the install is writable
        pass
    finally:
        numba.config.CACHE_DIR = others
    return cast(F, compiled)
