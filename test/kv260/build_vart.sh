#!/usr/bin/env bash
# Build the real `vart` and `xir` Python modules, which Debian does not package, from Debian's
# sources, and the runner plug-in that stands in for a DPU. All go into the given Python's venv.
set -euo pipefail
python=$1
here=$(dirname "$(realpath "$0")")
path() { "$python" -c "import sysconfig; print(sysconfig.get_path('$1'))"; }
modules=$(path platlib)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

if ! dpkg --status libvart-dev libxir-dev libunilog-dev pybind11-dev >/dev/null; then
    echo "This needs Debian 12's libvart-dev, libxir-dev, libunilog-dev and pybind11-dev." >&2
    exit 1
fi

# The system's own Debian mirror, asked for sources through lists that are ours alone.
mkdir -p "$work"/{sources,lists/partial,vart,xir}
sed 's/^Types: .*/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >"$work/sources/debian.sources"
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources"
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
(cd "$work" && "${apt[@]}" source --download-only vart xir)
for name in vart xir; do
    tar -xf "$work/$name"_*.orig.tar.xz -C "$work/$name"
done

build() { g++ -std=c++17 -shared -fPIC -w -I"$(path include)" "$@" -lxir -lunilog -lglog; }
build -o "$modules/xir.so" -I"$work/xir/src" "$work"/xir/src/python/wrapper/*.cpp
build -o "$modules/vart.so" "$work/vart/runner/python/runner_py_module.cpp" -lvart-runner -lvart-util
mkdir -p "$modules/dpu_stand_in"
build -o "$modules/dpu_stand_in/libvart-dpu-runner.so" "$here/dpu_stand_in.cpp" -lvart-runner
