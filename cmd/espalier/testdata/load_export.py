"""Loads exports into the PyTorch peer's model and translates with it, for export_peers_test.go."""

import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn.utils import prune

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "bench"))
import torch_peer as peer


def load(path: str) -> tuple[peer.Transformer, Tokenizer]:
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    config = json.loads(metadata["espalier.model"])["config"]
    peer.PRESETS["export"] = (config["width"], config["hidden"], config["layers"], config["heads"], config["vocab"])
    model, tensors = peer.Transformer("export").eval(), load_file(path)
    if "embed.weight_orig" in tensors:
        for module, name in model.prunable():
            prune.identity(module, name)
    model.load_state_dict(tensors | {"positions": model.positions})
    return model, Tokenizer.from_str(metadata["espalier.tokenizer"])


@torch.no_grad()
def translate(model: peer.Transformer, tokenizer: Tokenizer, sentence: str) -> str:
    source = [*tokenizer.encode(sentence, add_special_tokens=False).ids, peer.EOS]
    memory, visible = model.encode(torch.tensor([source]))
    output = [peer.BOS]
    while output[-1] != peer.EOS and len(output) <= 2 * len(source) + 10:
        state = model.decode(torch.tensor([output]), memory, visible)[0, -1]
        output.append(int(F.linear(state, model.embed.weight).argmax()))
    return str(tokenizer.decode([token for token in output if token > peer.EOS])).strip()


def main() -> None:
    torch.set_num_threads(1)
    request, replies = json.load(sys.stdin.buffer), []
    for path in request["paths"]:
        model, tokenizer = load(path)
        translations = [translate(model, tokenizer, sentence) for sentence in request["sentences"]]
        weights = torch.cat([getattr(module, name).flatten() for module, name in model.prunable()])
        replies.append({"translations": translations, "sparsity": 1 - int(weights.count_nonzero()) / len(weights)})
    json.dump(replies, sys.stdout)


if __name__ == "__main__":
    main()
