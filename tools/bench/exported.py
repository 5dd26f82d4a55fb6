"""Times `gemm` from an ahead-of-time library beside the same call compiled just in time. Needs a GPU and PyTorch."""

import ctypes
import subprocess
import tempfile
from typing import Any

import torch

from kiln import ops
from kiln._native import FOLDER
from timing import race

LAYERS = [(6144, 4096), (4096, 14336)]
ROWS = [1, 16, 48, 128, 300, 1000, 4096, 20000]


def exported(n: int, k: int) -> Any:
    properties = torch.cuda.get_device_properties(0)
    arch = f"sm_{properties.major}{properties.minor}".replace("90", "90a")
    with tempfile.TemporaryDirectory() as folder:
        shapes = f"a=bf16:Mx{k}", f"b=bf16:{n}x{k}.T", f"out=bf16:Mx{n}"
        target = "--arch", arch, "--sm-count", str(properties.multi_processor_count)
        subprocess.run(
            [FOLDER.parent / "bin/kilnc", "op", "gemm", *shapes, *target, "--emit", "lib", "-o", folder], check=True
        )
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "gemm.c", "-o", "gemm.so"], cwd=folder, check=True)
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        launch = ctypes.CDLL(f"{folder}/gemm.so").gemm_launch
    launch.argtypes = [ctypes.c_int64, *[ctypes.c_void_p] * 4, ctypes.c_size_t, ctypes.c_void_p]
    return launch


def compare(launch: Any, m: int, weights: list[Any]) -> dict[str, float]:
    n, k = weights[0].shape
    a, out = torch.randint(-2, 3, (m, k), device="cuda").bfloat16(), weights[0].new_empty(m, n)
    room = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")

    def ahead(b: Any) -> None:
        addresses = (tensor.data_ptr() for tensor in (a, b, out, room))
        if status := launch(m, *addresses, len(room), torch.cuda.current_stream().cuda_stream):
            raise RuntimeError(f"gemm_launch gave {status}")

    ahead(weights[0])
    torch.testing.assert_close(out, ops.gemm(a, weights[0].T), rtol=0, atol=0)
    return race({"ahead": ahead, "jit": lambda b: ops.gemm(a, b.T, out, workspace=room)}, weights)


def main() -> None:
    print(torch.cuda.get_device_name())
    for n, k in LAYERS:
        launch, weights = exported(n, k), [torch.randint(-2, 3, (n, k), device="cuda").bfloat16() for _ in range(4)]
        for m in ROWS:
            ahead, jit = compare(launch, m, weights).values()
            print(f"{m:>6} x {n} x {k}: ahead of time {ahead:8.1f} us, just in time {jit:8.1f} us, {jit / ahead:.3f}")


if __name__ == "__main__":
    main()
