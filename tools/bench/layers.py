"""The products of real models' layers, at token counts drawn from a seed."""

import math
import random
from collections.abc import Iterator, Sequence

Shape = tuple[str, int, int, int]  # family, M, N, K

# (N, K) of Llama 3 8B and 70B over 8 ranks, Qwen2.5 7B, Qwen3 0.6B, gpt-oss, DeepSeek-V3, Gemma 2 9B and GPT-2.
LAYERS = (
    *((6144, 4096), (28672, 4096), (4096, 14336), (1280, 8192), (8192, 1024), (7168, 8192), (4608, 3584)),
    *((3584, 18944), (4096, 1024), (1024, 3072), (5120, 2880), (2880, 4096), (2112, 7168), (24576, 1536)),
    *((32768, 512), (256, 7168), (3584, 14336), (3072, 768), (50257, 768)),
)
# On an H100, DeepGEMM has 1.17, 1.64, 1.02 and 1.14 of cuBLAS's speed on these.
DEEPGEMM = ((4096, 7168, 2048), (128, 4096, 7168), (516, 7168, 8192), (988, 28672, 4096))


def model_shapes(seed: int, layers: Sequence[tuple[int, int]] = LAYERS) -> Iterator[Shape]:
    rng = random.Random(seed)

    def tokens(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    for family, low, high in (("decode", 1, 64), ("batch", 65, 1024), ("prefill", 1025, 6000)):
        for n, k in layers:  # cuBLAS is weak at an odd N, which would flatter the means
            yield "odd" if n % 8 else family, tokens(low, high), n, k
    for n, k in [(n, k) for n, k in layers if n % 128 == k % 128 == 0][:10]:
        yield "fp8", 4 * tokens(1, 1000), n, k
    for n, k in layers[:8]:
        yield "fp4", tokens(1, 1024), n, k
    for m, n, k in DEEPGEMM:
        yield "deepgemm", m, n, k
    for n, k in layers[1:3]:
        for m in (1, tokens(2, 16), tokens(40, 64), tokens(200, 1000)):
            yield "w4_few" if m <= 16 else "w4_many", m, n, k
