"""The agent's functions in this process, or stand-ins that do nothing."""

from __future__ import annotations

import ctypes
import os
from typing import Any

# The agent exports only the entry points of CUDA and NVTX, so we ask for our functions as an NVTX extension
# would. agent/collectors/nvtx/hooks.cpp has the other half.
_MODULE_ID = 0x5353
# These keep the GIL. A thread that gave it up could wait for milliseconds to get it back.
_PROTOTYPES = (
    ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64),
    ctypes.PYFUNCTYPE(None, ctypes.c_int64),
    ctypes.PYFUNCTYPE(None, ctypes.c_char_p),
    ctypes.PYFUNCTYPE(None),
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t),
)


class _Segment(ctypes.Structure):
    _fields_ = (("id", ctypes.c_size_t), ("count", ctypes.c_size_t), ("slots", ctypes.c_void_p))


class _Extension(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint16) for name in ("nvtx_version", "size", "module", "compatibility")),
        ("count", ctypes.c_size_t),
        ("segments", ctypes.POINTER(_Segment)),
        ("unused", ctypes.c_void_p * 2),
    )


def _functions() -> list[Any] | None:
    # The agent sets this variable itself under LD_PRELOAD. If CUDA has not loaded the library yet, it will
    # get the copy that we load here, and loading alone starts nothing.
    path = os.environ.get("CUDA_INJECTION64_PATH", "")
    if "libstepscope" not in os.path.basename(path):
        return None
    slots = (ctypes.c_void_p * len(_PROTOTYPES))()
    segment = _Segment(count=len(slots), slots=ctypes.addressof(slots))
    extension = _Extension(module=_MODULE_ID, count=1, segments=ctypes.pointer(segment))
    try:
        ctypes.CDLL(path).InitializeInjectionNvtxExtension(ctypes.byref(extension))
    except (OSError, AttributeError):
        return None
    # An agent that is disabled, or older than this package, fills none.
    return [prototype(slot) for prototype, slot in zip(_PROTOTYPES, slots)] if all(slots) else None


def _nothing(*_: object) -> int:
    return 0


begin_step, end_step, push_range, pop_range, read_latest = _functions() or [_nothing] * len(_PROTOTYPES)
