"""Kiln's operators. Each gives its `out`, which is new if left out, and takes the keywords of `Options` too."""

from kiln._hook import Hook, hook
from kiln.ops._call import Options, Plan, dry_run, prepare
from kiln.ops._catalogue import Configuration, OperandSpec, TuneResult, catalogue, tune
from kiln.ops._generated import (
    attention,
    decompress,
    gemm,
    grouped_gemm,
    paged_attention,
    prune,
    rms_norm,
    scaled_gemm,
    scaled_grouped_gemm,
    softmax,
    sparse_gemm,
)
from kiln.ops._nested import nested_bmm
from kiln.ops._packed import PackedWeights, pack_weights, packed_gemm
from kiln.ops._sparse import compress

__all__ = [
    "Configuration",
    "Hook",
    "OperandSpec",
    "Options",
    "PackedWeights",
    "Plan",
    "TuneResult",
    "attention",
    "catalogue",
    "compress",
    "decompress",
    "dry_run",
    "gemm",
    "grouped_gemm",
    "hook",
    "nested_bmm",
    "pack_weights",
    "packed_gemm",
    "paged_attention",
    "prepare",
    "prune",
    "rms_norm",
    "scaled_gemm",
    "scaled_grouped_gemm",
    "softmax",
    "sparse_gemm",
    "tune",
]
