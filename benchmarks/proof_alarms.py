"""Does `check` give an error for sets that work? Exits 1 if it does for more than 1 in 50.

    python -m benchmarks.proof_alarms FOLDER

Plain uv resolves each request of `benchmarks.proof` as of a month after its pinned release, when it mostly worked.
Neither the proof nor the matrix has a part in choosing these sets. It takes an hour and 30 GB the first time.
"""

import sys
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

from benchmarks.proof import checked
from benchmarks.proof_truth import Case, plain_uv, read_cases
from envbuilder.core.network import DEFAULT_INDEX, list_files, open_session

_EARLIEST = date(2023, 6, 1)  # the profile's packages had wheels for Python 3.11 by then


def heyday(case: Case) -> date | None:
    """None where nothing is pinned."""
    pins = [line.split("==") for line in case.requirements if "==" in line]
    uploads = [
        file.upload_time.date()
        for name, pin in pins
        for file in list_files(open_session(), DEFAULT_INDEX, name)
        if file.version == pin and file.upload_time
    ]
    return max(_EARLIEST, max(uploads) + timedelta(days=30)) if uploads else None


def main() -> int:
    work, count = Path(sys.argv[1]).absolute(), Counter[str]()
    dated = [(day, case) for case in read_cases() if (day := heyday(case))]
    # In the order of time, so that torch changes seldom.
    for day, case in sorted(dated, key=lambda pair: pair[0]):
        word, why = checked(plain_uv(case, work, day), case, work)
        count[word] += 1
        print(day, " ".join(case.requirements), f"{word} {why[:300]}", sep=" | ", flush=True)
    print(dict(count))
    return int(count["FALSE ALARM"] * 50 > count["sound"] + count["FALSE ALARM"])


if __name__ == "__main__":
    sys.exit(main())
