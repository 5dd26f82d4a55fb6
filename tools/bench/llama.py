"""Times examples/llama beside transformers with torch.compile and a static cache, on random weights. Needs a GPU."""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, LlamaConfig, StaticCache

COMMON = {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 8192}
MODELS = {
    "1B": {"num_hidden_layers": 16, "hidden_size": 2048, "intermediate_size": 8192, "tie_word_embeddings": True},
    "8B": {"num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336, "tie_word_embeddings": False},
}
STEPS, ROUNDS = 63, 5  # and one round more, to warm up


class Case(NamedTuple):
    model: str
    batch: int
    context: int
    steps: int  # 0 for a prefill

    def config(self) -> dict[str, Any]:
        return COMMON | MODELS[self.model]

    def weight_bytes(self) -> int:
        """Those of the products."""
        c = self.config()
        e = c["hidden_size"]
        layer = 2 * e + 2 * e * c["num_key_value_heads"] // c["num_attention_heads"] + 3 * c["intermediate_size"]
        return 2 * e * (c["num_hidden_layers"] * layer + c["vocab_size"])


def kiln_ms(case: Case, program: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(case.config() | {"model_type": "llama"}))
        command = [str(program), folder, "--random-weights", *f"--count {case.steps + 1} --repeat {ROUNDS + 1}".split()]
        for prompt in torch.randint(COMMON["vocab_size"], (case.batch, case.context)).tolist():
            command += ["--prompt", ",".join(map(str, prompt))]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rounds = re.findall(r"prefill in (\S+) ms, \d+ steps in (\S+) ms", output)[1:]
    return statistics.median(float(steps) / case.steps if case.steps else float(first) for first, steps in rounds)


@torch.no_grad()
def transformers_ms(case: Case, gpu: Any) -> float:
    """The cases compile side by side and are timed in turn. A compiler can disturb a round, so the best counts."""
    with gpu:
        pass  # Kiln has its turn first, and needs the memory
    torch.set_default_device("cuda")
    config = LlamaConfig(**case.config())
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    cache = StaticCache(config=config, max_cache_len=case.context + case.steps + bool(case.steps))
    prompts = torch.randint(config.vocab_size, (case.batch, case.context))
    places = torch.arange(case.context)[None]

    def forward(tokens: Any, positions: Any) -> Any:
        logits = model(tokens, position_ids=positions, past_key_values=cache, logits_to_keep=1).logits
        return logits.argmax(-1), positions[:, -1:] + 1

    compiled = torch.compile(forward, mode="reduce-overhead", fullgraph=True)

    def one_round(calls: int) -> float:
        cache.reset()
        state = forward(prompts, places) if case.steps else (prompts, places)
        torch.cuda.empty_cache()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            state = [part.clone() for part in compiled(*state)]
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3 / calls

    forward(prompts, places)  # allocates the cache
    one_round(1)
    with gpu:
        return min(one_round(case.steps or 1) for _ in range(ROUNDS + 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--kiln-only", action="store_true")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/bin/example_llama")
    options = parser.parse_args()
    forms = [(1, 1024, STEPS), (32, 1024, STEPS), (1, 2048, 0)]
    cases = [Case(model, *form) for model in options.models for form in forms]

    def label(case: Case) -> str:
        return f"{case.model} {'step' if case.steps else 'prefill':7} {case.batch:2} x {case.context}"

    print(torch.cuda.get_device_name())
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "3")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        ours, gpu = {}, manager.Lock()
        with gpu:
            peers = {pool.submit(transformers_ms, case, gpu): case for case in cases if not options.kiln_only}
            for case in cases:
                ours[case] = kiln_ms(case, options.program)
                rate = f", weights at {case.weight_bytes() / ours[case] / 1e9:.3f} TB/s" if case.steps else ""
                print(f"{label(case)}: Kiln {ours[case]:7.3f} ms{rate}", flush=True)
        for future in as_completed(peers):
            case, theirs = peers[future], future.result()
            print(f"{label(case)}: transformers {theirs:7.3f} ms, {theirs / ours[case]:.2f} times Kiln's", flush=True)


if __name__ == "__main__":
    main()
