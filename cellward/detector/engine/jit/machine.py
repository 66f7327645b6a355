"""The processor that kernels are written for, and the cache of their machine code."""

import ctypes
import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from cellward.errors import CellwardError
from cellward.files import whole_file

ENTRY = "kernel"
_llvm_lock = threading.Lock()


class Vectors(NamedTuple):
    """The vector registers. Any choice computes correctly anywhere; the host's is the fastest."""

    lanes: int
    """Float32 values in one register."""
    registers: int

    @classmethod
    def of_host(cls) -> "Vectors":
        features = _host_features().split(",")
        if "+avx512f" in features:
            return cls(16, 32)
        return cls(8 if "+avx" in features else 4, 16 if is_x86() else 32)


def is_x86() -> bool:
    return bool(llvm.get_process_triple().startswith("x86_64"))


class Kernel:
    """LLVM source made callable. It runs without the interpreter's lock, and checks nothing."""

    def __init__(self, source: str) -> None:
        with _llvm_lock:
            machine = target_machine(llvm.get_host_cpu_name(), _host_features())
            code = _cached_code(source, machine)
            # llvmlite's own allocator keeps constants within reach of the code's short addresses.
            self._owner = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=True)
            self._owner.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._owner.finalize_object()
            self._function = ctypes.CFUNCTYPE(None)(self._owner.get_function_address(ENTRY))

    def __call__(self, count: int, arrays: Sequence[NDArray[Any]]) -> None:
        assert all(array.flags.c_contiguous for array in arrays)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
        self._function(ctypes.c_int64(count), *pointers)


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    """`size` bytes that start on a page, so that no vector straddles two cache lines."""
    memory = np.zeros(size + 4096, np.uint8)
    return memory[-memory.ctypes.data % 4096 :][:size]


def target_machine(processor: str, features: str) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor, features, 2, "pic", "small")


def optimised(source: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Kernels come vectorised and unrolled, so only their variables need moving to registers."""
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on some systems, and goes by the name instead.
        return ""


def _cached_code(source: str, machine: llvm.TargetMachine) -> bytes:
    """The name covers all that the code depends on, so a stale entry cannot be found."""
    host = machine.triple, llvm.get_host_cpu_name(), _host_features(), llvm.llvm_version_info
    name = hashlib.sha256(f"{host}{source}".encode()).hexdigest()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "cellward" / "kernels-1"
    # Without a home, or with one that is read-only, every process compiles for itself.
    with suppress(OSError, RuntimeError):
        stored = (folder / name).expanduser().read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    code: bytes = machine.emit_object(optimised(source, machine))
    with suppress(OSError, RuntimeError, CellwardError):
        folder.expanduser().mkdir(0o700, parents=True, exist_ok=True)
        with whole_file((folder / name).expanduser()) as draft:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
    return code
