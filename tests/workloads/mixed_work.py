"""`mixed_work.py SECONDS`: parses, matches and sorts for that long, as scripts do."""

import json
import re
import sys
import time

WORDS = re.compile(r"[a-z]+\d*")


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def one_round():
    rows = [{"id": i, "name": f"row{i * 7919 % 1000}", "tags": ["a", "b"]} for i in range(2000)]
    text = json.dumps(rows)
    rows = sorted(json.loads(text), key=lambda row: row["name"])
    return len(rows) + len(WORDS.findall(text)) + fibonacci(20)


end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    one_round()
