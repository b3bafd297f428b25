"""Writes the folder gpt2, a tiny model with random weights, and what transformers makes of a text with it.

Run it in this directory.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

TEXT = "It's the  pear\n\n tree,<|endoftext|>梨 42[PAD]the wall"

folder = Path("gpt2")
folder.mkdir(exist_ok=True)
learner = ByteLevelBPETokenizer()
learner.train_from_iterator(
    ["It's the pear tree on the wall,\n\n and the quince"] * 2, special_tokens=["<|endoftext|>"]
)
learner.add_tokens(["[PAD]"])
learner.save(str(folder / "tokenizer.json"), pretty=False)

torch.manual_seed(1)
config = GPT2Config(vocab_size=288, n_positions=24, n_embd=16, n_inner=40, n_layer=2, n_head=2)
config.bos_token_id = config.eos_token_id = 0
model = GPT2LMHeadModel(config).eval()
with torch.no_grad():
    for parameter in model.parameters():
        parameter.normal_(std=0.5)
    model.save_pretrained(folder)
    ids = AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt").input_ids
    logits = model(ids).logits[0]
(folder / "generation_config.json").unlink()
save_file({"logits": logits}, "expected.safetensors", {"text": TEXT, "ids": json.dumps(ids[0].tolist())})
