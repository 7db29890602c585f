"""`make bench`: run the named benchmarks, or all, and merge their rows into benchmarks.csv."""

import argparse
from importlib import import_module
from pathlib import Path

import pandas as pd

from medeval_utils.loaders.ownership import refuse_foreign, write_file

NAMES = ["scoring", "coverage", "power", "method", "training", "predicting", "scale", "audit"]
NAMES += ["notebooks", "all_tiles"]
parser = argparse.ArgumentParser()
parser.add_argument("names", nargs="*", help=", ".join(NAMES))
parser.add_argument("--out", type=Path, default=Path("results"))
arguments = parser.parse_args()
if not set(arguments.names) <= set(NAMES):
    parser.error(f"choose from {', '.join(NAMES)}")
path = arguments.out / "benchmarks.csv"
refuse_foreign(path, lambda table: table.read_bytes().startswith(b"name,ours,peer,"))
for name in arguments.names or NAMES:
    rows = pd.DataFrame(import_module(f"benchmarks.{name}").run())
    rows.insert(4, "ratio", rows.peer.astype(float) / rows.ours)
    print(rows.to_string(index=False, na_rep=""), flush=True)
    rows = pd.concat([pd.read_csv(path), rows]) if path.exists() else rows
    write_file(
        path,
        rows.drop_duplicates("name", keep="last").to_csv(index=False, float_format="%.4g").encode(),
    )
