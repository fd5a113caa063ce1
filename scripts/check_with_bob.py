"""Check a report's EER and CMC against bob.measure, in an environment that has Bob and no jaxpose.

pip install bob.measure bob.bio.base scikit-learn==1.5.2
python scripts/check_with_bob.py REPORT_DIRECTORY...
"""

import json
import sys
from pathlib import Path

import bob.measure
import numpy as np
from bob.bio.base.score import load

_TOLERANCE = 1e-12


def main(directories: list[str]) -> int:
    gaps = []
    for directory in map(Path, directories):
        systems = json.loads((directory / "results.json").read_text("utf-8"))["systems"]
        for name, system in systems.items():
            file = str(directory / system["scores"])
            ours = [system["metrics"]["all"]["eer"]["pooled"], *(system["cmc"] or ())]
            theirs = [bob.measure.eer(*load.split(file))]
            if system["cmc"]:
                # Bob's CMC takes no probe whose person is not enrolled.
                theirs += list(bob.measure.cmc([p for p in load.cmc(file) if p[1] is not None]))
            gaps.append(np.abs(np.subtract(ours, theirs)).max())
            print(f"{directory}, {name}: EER {theirs[0]:.6f}, largest difference {gaps[-1]:.1e}")
    return int(not gaps or max(gaps) > _TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
