#!/usr/bin/env python3
"""How often a much longer search breaks the batch that a plan calls safe.

bench/order_search.py [--effort 20] [--versions 1.30 1.26] [NAME...]
"""

import argparse

from timing import ROOT, ZOO, ask

BUDGETS = ("5G", "7G", "10G", "14G", "20G", "39G")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(ZOO))
    parser.add_argument("--effort", type=int, default=20)
    parser.add_argument("--versions", nargs="+", default=["1.30", "1.26"])
    options = parser.parse_args()
    print(f"| model | version | {' | '.join(BUDGETS)} |")
    changed = total = 0
    for name in options.names:
        for version in options.versions:
            cells = []
            for budget in BUDGETS:
                flags = [ROOT / f"models_zoo/{name}.onnx", *ZOO[name], "--vram", budget, "--runtime-version", version]
                usual, thorough = (ask(*flags, "--effort", effort)["max_batch"] for effort in (1, options.effort))
                cells.append(f"{usual}" if thorough >= usual else f"{usual} > {thorough}")
                changed, total = changed + (thorough < usual), total + 1
            print(f"| {name} | {version} | {' | '.join(cells)} |", flush=True)
    print(f"The longer search lowered {changed} of {total} batches.")


if __name__ == "__main__":
    main()
