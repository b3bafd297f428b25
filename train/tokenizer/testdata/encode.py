"""Encodes and decodes texts with Hugging Face's tokenizers, for peers_test.go."""

import json
import sys

from tokenizers import Tokenizer

request = json.load(sys.stdin.buffer)
tokenizer = Tokenizer.from_str(request["tokenizer"])
ids = [tokenizer.encode(text).ids for text in request["texts"]]
json.dump({"ids": ids, "decoded": tokenizer.decode_batch(ids), "saved": tokenizer.to_str()}, sys.stdout)
