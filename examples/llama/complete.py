"""Continues a text with example_llama. Transformers turns it into token ids and back."""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder, or a name on Hugging Face")
parser.add_argument("text")
parser.add_argument("--count", type=int, default=8)
parser.add_argument("--check", action="store_true", help="fail unless transformers gives the same tokens in f32")
parser.add_argument("--program", default=Path(__file__).resolve().parents[2] / "build/bin/example_llama")
options = parser.parse_args()

folder = options.model
if not Path(folder).is_dir():
    folder = snapshot_download(folder, allow_patterns=["*.json", "model*.safetensors"])
tokenizer = AutoTokenizer.from_pretrained(folder)
prompt = tokenizer.encode(options.text)
command = [options.program, folder, "--prompt", ",".join(map(str, prompt)), "--count", str(options.count)]
done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
if done.returncode != 0:
    sys.exit(1)
tokens = [int(token) for token in done.stdout.splitlines()[-1].split(",")]
print(done.stdout + tokenizer.decode(prompt + tokens))

if options.check:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    theirs = model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :].argmax(-1).tolist()
    if theirs != tokens:
        sys.exit(f"After the same tokens, transformers chooses {theirs}")
    print("Transformers gives the same tokens.")
