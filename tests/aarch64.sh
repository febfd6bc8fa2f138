#!/usr/bin/env bash
# Cross-compile for aarch64, and run the kernel tests under qemu. For Debian 12, as root, with
# meson, ninja, Cython and NumPy installed for Python 3.11.
set -euo pipefail
cd "$(dirname "$0")/.."

dpkg --add-architecture arm64
apt-get update -qq
apt-get install -y -qq gcc-aarch64-linux-gnu qemu-user

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
(
  cd "$work"
  apt-get download -qq {python3.11-minimal,libpython3.11-{minimal,stdlib,dev}}:arm64 \
    {libc6,libgcc-s1,libstdc++6,libgomp1,zlib1g,libexpat1,libffi8,libssl3,libbz2-1.0,liblzma5}:arm64
  for package in *.deb; do dpkg -x "$package" "$root"; done
)
pip install --quiet --target "$work/site" --platform manylinux_2_28_aarch64 --python-version 3.11 \
  --only-binary :all: numpy scipy joblib threadpoolctl tqdm pytest

cat > "$work/python" <<END
#!/bin/sh
PYTHONHOME=$root/usr PYTHONPATH=$work/site exec qemu-aarch64 -L $root $root/usr/bin/python3.11 "\$@"
END
chmod +x "$work/python"
cat > "$work/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
python = '$work/python'
[built-in options]
c_args = ['-I$root/usr/include', '-I$root/usr/include/python3.11']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
meson setup "$work/build" --cross-file "$work/cross.ini" -Dpython.platlibdir="$work/site" \
  -Dpython.bytecompile=-1
meson install --quiet -C "$work/build"
"$work/python" -c "import fastnmf; fastnmf.show_config()"
"$work/python" -m pytest -q -p no:cacheprovider "$@" tests/kernels/test_{storage,small_solves}.py \
  tests/steps/test_kl_solvers.py::test_{iterations_match_the_reference,mu_matches_r}
