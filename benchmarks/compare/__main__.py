"""python -m benchmarks.compare [GROUP[.CASE] ...], from the top of the checkout."""

import argparse
import importlib
import warnings

import fastnmf
from benchmarks import peers
from benchmarks.suites import inputs

GROUPS = ["nsnmf", "minvol", "models", "workflow", "estimators", "files", "blocks"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=GROUPS, help=f"by default {' '.join(GROUPS)}")
    names = parser.parse_args().names
    warnings.simplefilter("ignore")  # the peers warn at max_iter
    fastnmf.show_config()
    peers.say_which_are_absent()
    generated = [name for name in inputs.SETS if not inputs.real_path(name)]
    print(f"These sets are generated, not real: {', '.join(generated)}.")
    print("\n| work | ours, ms | peer | peer, ms | ratio | floor |\n|---|---|---|---|---|---|")
    for name in names:
        group, _, chosen = name.partition(".")
        module = importlib.import_module(f"benchmarks.compare.{group}")
        for case in [getattr(module, chosen)] if chosen else module.CASES:
            case()


if __name__ == "__main__":  # and not in a worker process
    main()
