"""examples/llama, against transformers on tiny random models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build"))
PROGRAM, MOCK = BUILD / "bin/example_llama", BUILD / "lib/mock"
HAS_GPU = torch.cuda.is_available()
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 32, "rope_theta": 500.0}
# The second crosses into another page as it grows.
PROMPTS = [[1, 2, 3], [7 * i % 97 for i in range(61)]]


def save(folder, dtype=torch.bfloat16, shard="1GB", **changes):
    torch.manual_seed(0)
    sizes = {"vocab_size": 4200, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 32}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.15}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | changes))
    for name, weight in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(weight, 0.5, 1.5)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    return folder


def edit(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def run(*words, program=PROGRAM, **options):
    return subprocess.run([program, *words], capture_output=True, text=True, timeout=300, **options)


def generate(folder, prompts=PROMPTS, count=6, **options):
    words = [word for prompt in prompts for word in ("--prompt", ",".join(map(str, prompt)))]
    done = run(folder, *words, "--count", str(count), **options)
    assert done.returncode == 0, done.stderr
    rows = [[int(token) for token in line.split(",")] for line in done.stdout.splitlines()[-len(prompts) :]]
    assert [len(row) for row in rows] == [count] * len(prompts)
    return rows


def check(folder, prompts=PROMPTS, **options):
    """Each token is the best of 4,200 for transformers in f32, or within rounding of it."""
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    rows = generate(folder, prompts, **options)
    for prompt, tokens in zip(prompts, rows):
        logits = model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]
        behind = logits.max(-1).values - logits[range(len(tokens)), tokens]
        assert behind.max() < 0.05 * logits.std(), (tokens, logits.argmax(-1).tolist())
    return rows


def refusal(*words, **options):
    done = run(*words, **options)
    assert done.returncode == 1 and done.stderr.startswith("example_llama: "), done
    return done.stderr


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return save(tmp_path_factory.mktemp("llama"), shard="300KB", rope_parameters=dict(LLAMA3))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "llama")


def test_shards_and_both_spellings_of_llama3_rope(folder):
    assert len(list(folder.glob("*.safetensors"))) > 1
    tokens = check(folder)
    scaling = dict(LLAMA3)
    config = json.loads((folder / "config.json").read_text()) | {"rope_theta": scaling.pop("rope_theta")}
    del config["rope_parameters"]
    text = json.dumps(config | {"rope_scaling": scaling}, indent=2)
    (folder / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert generate(folder) == tokens


def test_tied_embeddings_in_f32(tmp_path):
    check(save(tmp_path, torch.float32, tie_word_embeddings=True))


def test_f16_with_odd_sizes_and_linear_rope(tmp_path):
    rope = {"rope_type": "linear", "factor": 4.0, "rope_theta": 10000.0}
    save(tmp_path, torch.float16, vocab_size=4099, intermediate_size=75, head_dim=20, rope_parameters=rope)
    check(tmp_path)
    edit(tmp_path, dtype="bfloat16")
    check(tmp_path, PROMPTS[:1])


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_wide_layers_and_a_prompt_of_several_chunks(tmp_path):
    sizes = {"hidden_size": 2048, "intermediate_size": 8448, "num_attention_heads": 32, "head_dim": 64}
    save(tmp_path, **sizes, num_key_value_heads=8, initializer_range=0.02)
    check(tmp_path, [*PROMPTS, [i * i % 4001 for i in range(2100)]], count=12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "'model_type' is \"gpt2\""),
        ({"attention_bias": True}, "'attention_bias' is true"),
        ({"hidden_act": "gelu"}, "'hidden_act'"),
        ({"quantization_config": {"bits": 4}}, "quantized"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
        ({"rope_parameters": {"rope_type": "llama3"}}, "'low_freq_factor'"),
        ({"num_attention_heads": 0}, "'num_attention_heads' must be a positive number"),
        ({"hidden_size": "wide"}, "'hidden_size' must be a positive number"),
        ({"num_key_value_heads": 3}, "must divide"),
        ({"intermediate_size": 128}, "has the shape [96, 64], but config.json implies [128, 64]"),
        ({"num_hidden_layers": 3}, "no tensor 'model.layers.2.input_layernorm.weight'"),
    ],
)
def test_refuses_a_config(folder, changes, message):
    edit(folder, **changes)
    assert message in refusal(folder, "--prompt", "1", "--count", "1")


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("config.json", None, "no such file"),
        ("config.json", lambda data: data[:40], "parse error"),
        ("*.index.json", lambda data: b"{}", "weight_map"),
        ("*.safetensors", None, "no such file"),
        ("*.safetensors", lambda data: data[:-1], "truncated"),
        ("*.safetensors", lambda data: data[:5], "truncated"),
        ("*.safetensors", lambda data: b"\xff" * 8 + data[8:], "no safetensors file"),
        ("*.safetensors", lambda data: data.replace(b'"BF16"', b'"I16" '), "is of type I16"),
        ("*.safetensors", lambda data: data.replace(b'"BF16"', b'"F32" '), "do not match its shape"),
        ("*.safetensors", lambda data: data.replace(b'.weight"', b'.bias"  '), "biases are not supported"),
    ],
)
def test_refuses_a_damaged_file(folder, pattern, damage, message):
    file = min(folder.glob(pattern))
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    said = refusal(folder, "--prompt", "1", "--count", "1")
    assert message in said and file.name in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--prompt 4200 --count 1", "outside the vocabulary of 4200"),
        ("--prompt 1,,2 --count 1", "--prompt takes whole numbers"),
        ("--prompt -1 --count 1", "--prompt takes whole numbers"),
        ("--prompt 1 --count 0", "--count takes whole numbers"),
        ("--prompt 1 --count", "--count needs a value"),
        ("--prompt 1", "usage:"),
        ("--prompt 1 --count 1 --fast", "unexpected argument '--fast'"),
    ],
)
def test_refuses_arguments(original, words, message):
    assert message in refusal(original, *words.split())


@pytest.fixture(scope="module")
def ahead(original, tmp_path_factory):
    """The options with which `run` starts the program that has no libkiln. Without a GPU it gets the mock driver."""
    out = tmp_path_factory.mktemp("ahead")
    words = [original, "-o", out, "--batch", "2", "--context", "256", "--kilnc", BUILD / "bin/kilnc"]
    environment = dict(os.environ)
    if HAS_GPU:
        words += ["--arch", "sm_{}{}".format(*torch.cuda.get_device_capability()).replace("90", "90a")]
    elif MOCK.exists():
        words += ["--driver", MOCK / "libcuda.so.1"]
        environment["LD_LIBRARY_PATH"] = str(MOCK)
    else:
        pytest.skip("needs a GPU or the mock driver")
    subprocess.run([sys.executable, ROOT / "examples/llama/build_ahead.py", *words], check=True)
    return {"program": out / "example_llama", "env": environment}


def test_builds_and_launches_without_libkiln(folder, ahead):
    needed = run(ahead["program"], program="ldd", env=ahead["env"]).stdout
    assert "libcuda" in needed and "libkiln" not in needed and "nvrtc" not in needed
    generate(folder, **ahead)
    assert "up to 2 sequences of 256 tokens" in refusal(folder, "--prompt", "1", "--count", "256", **ahead)
    edit(folder, rms_norm_eps=0.5)
    assert "built for a model of other sizes" in refusal(folder, "--prompt", "1", "--count", "1", **ahead)


@pytest.mark.skipif(not shutil.which("clang-tidy-22"), reason="needs clang-tidy")
def test_the_linter_passes_the_file_that_needs_generated_headers(ahead):
    folder = ROOT / "examples/llama"
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{folder}", f"-isystem{ahead['program'].parent}"]
    done = run("--quiet", folder / "aot.cpp", "--", *flags, program="clang-tidy-22")
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_gives_the_same_tokens_without_libkiln(original, ahead):
    assert check(original, **ahead) == generate(original)
