#!/usr/bin/env bash
# The kernel and property tests under AddressSanitizer and UBSan, with Cython's bounds checks on.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
"python$(<.python-version)" -m venv "$venv"
CC=gcc "$venv/bin/pip" install --quiet ".[test]" -Csetup-args=-Dchecked=true \
  -Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false \
  -Csetup-args=-Doptimization=1

# Python's own allocator would hide the ends of small blocks, and it never frees all at exit.
export PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=halt_on_error=1
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
  "$venv/bin/pytest" --capture=sys -q "$@" \
  tests/kernels/test_{storage,small_solves,multiplicative}.py tests/data/test_{sparse,missing}.py tests/steps
