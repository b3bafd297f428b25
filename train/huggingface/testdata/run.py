"""Runs models in transformers, for the tests under the tag peers."""

import json
import math
import sys
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """Encodes "texts", scores and continues "prompt", and measures "corpus" in windows of "context" tokens."""
    tokenizer = AutoTokenizer.from_pretrained(request["model"])
    model, loading = AutoModelForCausalLM.from_pretrained(
        request["model"], dtype=torch.float32, output_loading_info=True
    )
    matrices = [p for p in model.parameters() if p.dim() == 2]
    reply: dict[str, Any] = {
        "ids": [tokenizer(text).input_ids for text in request.get("texts", [])],
        "complaints": [f"{kind}: {names}" for kind, names in loading.items() if names],
        "zeros": sum(int((p == 0).sum()) for p in matrices) / sum(p.numel() for p in matrices),
    }
    if "prompt" in request:
        prompt = torch.tensor([tokenizer(request["prompt"]).input_ids])
        save_file({"logits": model(prompt).logits[0]}, request["logits_file"])
        reply["continued"] = model.generate(prompt, max_new_tokens=12, do_sample=False)[0, prompt.shape[1] :].tolist()
    if "corpus" in request:
        ids = [tokenizer.eos_token_id]
        for document in request["corpus"]:
            ids += [*tokenizer(document).input_ids, tokenizer.eos_token_id]
        inputs, targets = (torch.tensor(part).split(request["context"]) for part in (ids[:-1], ids[1:]))
        total = 0.0
        for window, labels in zip(inputs, targets, strict=True):
            total += float(torch.nn.functional.cross_entropy(model(window[None]).logits[0], labels, reduction="sum"))
        reply["tokens"] = len(ids) - 1
        reply["perplexity"] = math.exp(total / reply["tokens"])
    return reply


with torch.no_grad():
    json.dump([answer(request) for request in json.load(sys.stdin.buffer)], sys.stdout)
