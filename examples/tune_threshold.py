"""Sets the threshold by a rule of your own: what one more right answer is worth to you, in tokens.

python examples/tune_threshold.py FOLDER 5000
"""

import sys

from ucpof import Traces, tune

folder, worth = sys.argv[1], float(sys.argv[2])
traces = Traces.load(folder)


def profit(threshold: float) -> float:
    answers = zip(traces.replay(threshold), traces.labels, strict=True)
    return sum(worth * (prediction.label == truth) - prediction.tokens for prediction, truth in answers)


# LSFU lies between -9 and 1, so -10 reflects on every text and 1 on none.
seen = sorted(prediction.uncertainty for prediction in traces.replay())
candidates = [1, *seen[:: 1 + len(seen) // 50], -10]

tuning = tune(folder, threshold=max(candidates, key=profit))
print(f"Threshold {tuning.threshold:.2f}: {tuning.trigger_rate:.0%} of texts reflect.")
print(f"Accuracy {tuning.accuracy:.1%}, at {tuning.tokens_per_text:.0f} tokens a text.")
