"""Scores corpora with sacreBLEU's defaults, for peers_test.go."""

import json
import sys

from sacrebleu.metrics import BLEU

metric = BLEU()
scores = [metric.corpus_score(translations, [references]) for translations, references in json.load(sys.stdin.buffer)]
signature = str(metric.get_signature())
json.dump([{"bleu": s.score, "precisions": s.precisions, "signature": signature} for s in scores], sys.stdout)
