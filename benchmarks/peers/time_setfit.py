"""Times SetFit's serving: a job on each line of input, its seconds on a line of output.

The embedder is not trained, since trained weights take as long.
"""

import json
import sys
from contextlib import redirect_stdout

from setfit import SetFitModel

from benchmarks.meters import now

for job in map(json.loads, sys.stdin):
    with redirect_stdout(sys.stderr):
        model = SetFitModel.from_pretrained(job["folder"], device="cpu")
        one_each = dict(zip(job["labels"], job["texts"], strict=True))
        model.model_head.fit(model.encode(list(one_each.values())), list(one_each))
        began = now()
        model.predict_proba(job["tests"], as_numpy=True)
    print(now() - began, flush=True)
