"""The long mode: `PYTHONPATH=test:test/helpers python -m sums FIRST_SEED END_SEED`."""

import sys
from collections import Counter

from sums.trial import check

counts = Counter(failed=0)
for seed in range(*map(int, sys.argv[1:])):
    try:
        counts.update(check(seed))
    except Exception as error:
        counts["failed"] += 1
        print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
print(", ".join(f"{name}: {count}" for name, count in counts.items()))
sys.exit(bool(counts["failed"]))
