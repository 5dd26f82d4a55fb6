"""Gives a Llama of Hugging Face's transformers Kiln's products, norms and attention: `use_kiln(model)`."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from kiln import ops


class Linear(torch.nn.Linear):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return ops.gemm(x, self.weight.T, bias=self.bias)


class Norm(LlamaRMSNorm):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return ops.rms_norm(x, self.weight, eps=self.variance_epsilon)


def attend(_: Any, q: Any, k: Any, v: Any, mask: Any, scaling: float, **__: Any) -> tuple[torch.Tensor, None]:
    batch, heads, queries, features = q.shape
    out = q.new_empty(batch, queries, heads, features)
    if mask is not None:
        bias = torch.where(mask, 0.0, -torch.inf).expand(batch, heads, queries, -1)
        ops.attention(q, k, v, out.transpose(1, 2), scale=scaling, bias=bias)
    elif queries > 1:  # a first prefill, whose cache may be longer
        ops.attention(q, k[:, :, :queries], v[:, :, :queries], out.transpose(1, 2), scale=scaling, causal=True)
    else:
        ops.attention(q, k, v, out.transpose(1, 2), scale=scaling)
    return out, None


def use_kiln(model: Any) -> Any:
    AttentionInterface.register("kiln", attend)
    AttentionMaskInterface.register("kiln", sdpa_mask)
    model.set_attn_implementation("kiln")
    for module in model.modules():
        module.__class__ = {torch.nn.Linear: Linear, LlamaRMSNorm: Norm}.get(type(module), type(module))
    return model
