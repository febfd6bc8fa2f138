#!/usr/bin/env bash
# Cross-compile for aarch64, and run the kernel tests under qemu. It needs micromamba, Debian's
# gcc-aarch64-linux-gnu and qemu-user, and the build tools: meson, ninja and Cython.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(<.python-version)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
site=$root/lib/python$version/site-packages
micromamba create --quiet --yes --prefix "$root" --platform linux-aarch64 --channel conda-forge \
  "python=$version"
pip install --quiet --target "$site" --platform manylinux_2_28_aarch64 --python-version "$version" \
  --only-binary :all: numpy scipy joblib threadpoolctl tqdm pytest

cat > "$work/python" <<END
#!/bin/sh
exec qemu-aarch64 -L /usr/aarch64-linux-gnu $root/bin/python "\$@"
END
chmod +x "$work/python"
cat > "$work/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
python = '$work/python'
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
meson setup "$work/build" --cross-file "$work/cross.ini" -Dpython.platlibdir="$site" \
  -Dpython.bytecompile=-1
meson install --quiet -C "$work/build"
"$work/python" -c "import fastnmf; fastnmf.show_config()"
"$work/python" -m pytest -q -p no:cacheprovider "$@" tests/kernels/test_{storage,small_solves,multiplicative}.py \
  tests/steps/test_kl_solvers.py::test_{iterations_match_the_reference,mu_matches_r}
