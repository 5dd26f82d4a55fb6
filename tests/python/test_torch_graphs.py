"""The operators and kernels in torch.library, torch.compile and torch.export."""

import subprocess
import sys
from pathlib import Path

import pytest

import kiln
from kiln import ops

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
KERNELS = Path(__file__).with_name("kernels.cpp")
HOOKS = Path(__file__).parents[2] / "examples/hooks"
F16, F32, E4M3, I32 = torch.float16, torch.float32, torch.float8_e4m3fn, torch.int32


def ints(*shape, dtype=F16, low=-2):
    return torch.randint(low, 3, shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE, dtype)


def numbers(*values):
    return torch.tensor(values, dtype=I32, device=DEVICE)


def sparse():
    return ints(16, 64) * torch.tensor([1, 0, 0, 1], dtype=F16, device=DEVICE).repeat(16)


def fp8(codes):
    return kiln.view_as(codes, E4M3)


def packed(words, scales):
    return ops.pack_weights(kiln.view_as(words, "u4"), scales)


# For each operator, a function of tensors that leaves its outputs out, and those tensors.
def cases():
    swiglu, same = ops.hook(HOOKS / "swiglu.cpp", "swiglu"), ops.hook(HOOKS / "documents.cpp", "same_document")
    widen, spread = kiln.compile(KERNELS, "widen", {"in": "u4"}), kiln.compile(KERNELS, "spread")
    heads, words = ints(1, 2, 5, 16), (ints(128, 2, dtype=I32), ints(1, 16))
    weights = packed(*words)
    # As bytes, since opcheck cannot compare PyTorch's 8-bit floats.
    eights = ints(6, 32, dtype=E4M3).view(torch.uint8), ints(2, 16, 32, dtype=E4M3).view(torch.uint8).mT
    eights += ints(6, dtype=F32), ints(2, 16, dtype=F32)
    return {
        "gemm": (lambda a, b, bias: ops.gemm(a, b.T, bias=bias, epilogue=swiglu), ints(5, 16), ints(32, 16), ints(32)),
        "softmax": (lambda x: ops.softmax(x, out_dtype=F32, params={"threads": 256}), ints(5, 16)),
        "rms_norm": (lambda x, weight: ops.rms_norm(x, weight, 1e-6), ints(5, 16), ints(16)),
        "attention": (lambda q, ids: ops.attention(q, q, q, mask=same(ids)), heads, numbers(0, 0, 1, 1, 1)),
        "paged_attention": (
            lambda q, cache, pages, lengths: ops.paged_attention(q, cache, cache, pages, lengths, window=8),
            *(ints(2, 2, 16), ints(3, 16, 1, 16), numbers([2], [0]), numbers(9, 3)),
        ),
        "grouped_gemm": (ops.grouped_gemm, ints(6, 16), ints(2, 16, 8), numbers(2, 6)),
        "scaled_grouped_gemm": (
            lambda a, b, *rest: ops.scaled_grouped_gemm(fp8(a), fp8(b), *rest),
            *eights,
            numbers(2, 6),
        ),
        "scaled_gemm": (
            lambda a, b, sa, sb: ops.scaled_gemm(fp8(a), fp8(b[0]), sa[:, None], sb[:1], mode="row", alpha=sa[:1]),
            *eights,
        ),
        "nested_bmm": (lambda a, b: ops.nested_bmm([a[0], a[1, :3]], b), ints(2, 5, 8), ints(2, 8, 4)),
        "pack_weights": (lambda words, scales: packed(words, scales).data, *words),
        "packed_gemm": (lambda a: ops.packed_gemm(a, weights, alpha=2), ints(5, 128)),
        "prune": (ops.prune, ints(16, 64)),
        "compress": (ops.compress, sparse()),
        "decompress": (ops.decompress, *ops.compress(sparse())),
        "sparse_gemm": (ops.sparse_gemm, *ops.compress(sparse()), ints(64, 8)),
        "widen": (lambda words: widen(kiln.view_as(words, "u4"), factor=3), ints(5, 2, dtype=I32, low=0)),
        "spread": (lambda x: spread(x, x.shape[0] - 7), ints(10, dtype=F32)),
    }


@pytest.fixture(scope="module")
def all_cases():
    return cases()


@pytest.fixture(params=[*kiln._native.native.operator_names(), "widen", "spread"])
def case(request, all_cases):
    torch._dynamo.reset()
    return request.param, *all_cases[request.param]


def same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def test_opcheck(case):
    from torch.utils._python_dispatch import TorchDispatchMode

    name, function, *tensors = case
    calls = []

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments, keywords):
            calls.extend([(op, arguments, keywords)] * (op.namespace == "kiln"))
            return op(*arguments, **keywords)

    with Noting():
        function(*tensors)
    ((op, arguments, keywords),) = calls
    assert op.name().startswith(f"kiln::{name}")
    assert set(torch.library.opcheck(op, arguments, keywords).values()) == {"SUCCESS"}


def test_compile(case):
    _, function, *tensors = case
    same(torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")(*tensors), function(*tensors))


def test_export(case):
    _, function, *tensors = case
    program = torch.export.export(Module(function), tuple(tensors))
    same(program.run_decompositions().module()(*tensors), function(*tensors))


def test_inductor_keeps_writes_in_order_for_any_number_of_rows():
    widen = kiln.compile(KERNELS, "widen")

    def step(a, b, total):
        product = ops.gemm(a, b, out_dtype=F32)
        ops.gemm(a, b, total[:, :8], beta=1)
        return widen(product + total[:, :8], 2)

    compiled, b = torch.compile(step, fullgraph=True, dynamic=True), ints(16, 8)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (3, 5):
            a, total = ints(rows, 16), torch.ones(rows, 12, device=DEVICE)
            product = a.float() @ b.float()
            same(compiled(a, b, total), 4 * product + 2)
            same(total, torch.nn.functional.pad(product, (0, 4)) + 1)


def test_a_compiled_backward_pass_fails_only_if_it_runs():
    weight = ints(2, 8, dtype=F32).requires_grad_()
    loss = torch.compile(lambda w: (ops.softmax(w) + w).sum(), fullgraph=True, backend="aot_eager")(weight)
    with pytest.raises(kiln.Error, match="softmax has no gradient"):
        loss.backward()


LOADING = """
import sys, kiln, kiln.torch, torch
kept = kiln.compile(sys.argv[1], "widen")
print(torch.export.load(sys.argv[2]).module()(torch.ones(3, 4, device=sys.argv[3])).tolist())
"""


def test_an_exported_program_runs_in_another_process(tmp_path):
    widen, rows = kiln.compile(KERNELS, "widen"), torch.export.Dim("rows")
    module, x = Module(lambda x: widen(ops.softmax(x), 8)), torch.ones(2, 4, device=DEVICE)
    torch.export.save(torch.export.export(module, (x,), dynamic_shapes=(({0: rows},),)), tmp_path / "saved.pt2")
    (tmp_path / "moved.cpp").write_text(KERNELS.read_text())
    command = [sys.executable, "-c", LOADING, tmp_path / "moved.cpp", tmp_path / "saved.pt2", DEVICE]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout == f"{[[2.0] * 4] * 3}\n"


def test_llama_gives_the_same_logits_and_compiles_whole(monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/pytorch")
    from kiln_llama import use_kiln

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": 64, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.2)
    model, tokens = transformers.LlamaForCausalLM(config).to(DEVICE, F16).eval(), torch.arange(7, device=DEVICE)[None]

    def logits(model):
        first = model(tokens[:, :6])
        return torch.cat([first.logits, model(tokens[:, 6:], past_key_values=first.past_key_values).logits], 1)

    with torch.no_grad():
        want = logits(model)
        torch.testing.assert_close(logits(use_kiln(model)), want, rtol=0, atol=0.03)
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(logits(compiled), want, rtol=0, atol=0.03)
    assert want.std() > 1
