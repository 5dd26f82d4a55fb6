"""Times what calls from PyTorch cost the host, alone and in a Llama of transformers. Needs a GPU."""

import copy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import kiln
from kiln import ops

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "examples/pytorch"))
from kiln_llama import use_kiln  # noqa: E402


def by_turns(contenders: dict[str, Callable[[], Any]], calls: int, rounds: int, wait: bool) -> dict[str, float]:
    """The median microseconds of a call. Without `wait` that is the time to queue it, into a queue that never fills."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            if wait:
                torch.cuda.synchronize()
            samples[name].append((time.perf_counter() - start) / calls * 1e6)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def time_calls(matmul: kiln.Function, m: int, n: int, k: int) -> None:
    a, b, out = (torch.ones(shape, dtype=torch.float16, device="cuda") for shape in ((m, k), (n, k), (m, n)))
    turned = b.T
    contenders = {
        "torch.mm": lambda: torch.mm(a, turned, out=out),
        "ops.gemm": lambda: ops.gemm(a, turned, out),
        "a kernel": lambda: matmul(a, b, out),
        "torch.mm, new": lambda: torch.mm(a, turned),
        "ops.gemm, new": lambda: ops.gemm(a, turned),
        "a kernel, new": lambda: matmul(a, b),
    }
    times = by_turns(contenders, 100, 30, wait=False)
    print(f"{m} x {n} x {k}: " + "; ".join(f"{name} {each:.1f} us" for name, each in times.items()))


@torch.no_grad()
def time_llama() -> None:
    """With the shapes of Llama 3.2 1B, and random weights."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
    with torch.device("cuda"):
        plain = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_key_value_heads=8)).eval()
    tokens = torch.randint(1000, (1, 512), device="cuda")
    exact = plain(tokens).logits
    models = {"transformers": plain.bfloat16(), "with Kiln": use_kiln(copy.deepcopy(plain))}
    compiled = torch.compile(models["with Kiln"], fullgraph=True)
    for name, model in (models | {"with Kiln, compiled whole": compiled}).items():
        error = (model(tokens).logits - exact).square().mean().sqrt() / exact.std()
        print(f"{name}: the logits are off those of f32 by {error:.4f} of their deviation")

    def stepper(model: Any) -> Callable[[], None]:
        cache = model(tokens).past_key_values

        def step() -> None:
            model(tokens[:, :1], past_key_values=cache)
            cache.crop(-1)

        return step

    phases: dict[str, dict[str, Callable[[], Any]]] = {
        "a step of decoding": {name: stepper(model) for name, model in models.items()},
        "a prefill of 512": {name: partial(model, tokens) for name, model in models.items()},
    }
    for phase, contenders in phases.items():
        times = by_turns(contenders, 5, 12, wait=True)
        print(f"{phase}: " + "; ".join(f"{name} {each / 1000:.2f} ms" for name, each in times.items()))


def main() -> None:
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "matmul.cpp").write_text((ROOT / "README.md").read_text().split("```cpp")[1].split("```")[0])
        matmul = kiln.compile(Path(folder, "matmul.cpp"))
    for shape in ((128, 128, 128), (1, 2048, 2048), (16, 4096, 4096), (64, 512, 16384), (2048, 2048, 2048)):
        time_calls(matmul, *shape)
    time_llama()


if __name__ == "__main__":
    main()
