# shellcheck shell=bash
# What the scripts share: installing packages, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

# By Debian's and Ubuntu's names: what the library and a plain example need, and then everything but the device.
core_packages=(g++ cmake ninja-build ocl-icd-opencl-dev libfmt-dev libxxhash-dev nlohmann-json3-dev libcli11-dev)
build_packages=("${core_packages[@]}" libzip-dev liblapacke-dev libvkfft-dev catch2 git pkg-config)

# Until its input ends, shows the seconds so far and the latest line: in place on a terminal, and else every 10 seconds.
show_progress() {
  local start=$SECONDS shown=0 line latest=
  while read -r -t 1 line || (($? > 128)); do
    line=${line//[^[:print:]]/}
    latest=${line:-$latest}
    if [[ -t 1 && ${TERM:-dumb} != dumb ]]; then
      printf '\r\033[K%5d s  %.70s' $((SECONDS - start)) "$latest"
    elif ((SECONDS - start >= shown + 10)); then
      shown=$((SECONDS - start))
      printf '%5d s  %s\n' $shown "$latest"
    fi
  done
  cat >/dev/null # Bash 3 cannot tell a silence from the end
  if [[ -t 1 && ${TERM:-dumb} != dumb ]]; then printf '\r\033[K'; fi
}

# Usage: step TITLE COMMAND...
# Shows that the command is at work, and all its output only if it fails.
step() {
  local log status=0
  log=$(mktemp)
  echo "$1"
  (set -o pipefail && "${@:2}" 2>&1 | tee "$log" | show_progress) || status=$?
  ((status == 0)) || cat "$log" >&2
  rm -f "$log"
  return $status
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

install_packages() {
  local package missing=() sudo=()
  for package; do
    dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing: ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "That needs root, and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    sudo=(sudo)
  fi
  "${sudo[@]}" apt-get update -qq # not a step, which would write over sudo's prompt
  step "Fetching and unpacking" "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -q -y --no-install-recommends "${missing[@]}" </dev/null
}

# Unpacks the package of an OpenCL driver into build/drivers, where no other program finds it, and installs what it needs.
# shellcheck disable=SC2034
driver_libraries=$root/build/drivers/usr/lib/x86_64-linux-gnu
unpack_driver() {
  local needs
  mapfile -t needs < <(apt-cache depends --important "$1" | awk '$1 == "Depends:" && $2 !~ /^</ { print $2 }')
  install_packages "${needs[@]}"
  mkdir -p "$root/build/drivers"
  (cd "$root/build/drivers" && rm -f "$1"_*.deb && apt-get download -qq "$1" && dpkg-deb --extract "$1"_*.deb .)
}

# Installs these from PyPI into build/python.
install_python_packages() {
  if [[ ! -x $root/build/python/bin/pip ]]; then
    if has_apt; then install_packages python3-venv; fi
    python3 -m venv "$root/build/python"
  fi
  "$root/build/python/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# Puts a model from Hugging Face's hub in build/models, unless it is there.
fetch_model() {
  local folder=$root/build/models/${1#*/}
  [[ -d $folder ]] && return
  install_python_packages huggingface_hub &&
    timeout 600 "$root/build/python/bin/hf" download --quiet --local-dir "$folder.partial" "$1" \
      config.json generation_config.json model.safetensors tokenizer.json tokenizer_config.json >/dev/null &&
    mv "$folder.partial" "$folder"
}

# Installs these, and PoCL if there is no OpenCL device.
install_with_device() {
  install_packages "$@" clinfo
  [[ $(clinfo --list) == *Device* ]] || install_packages pocl-opencl-icd
}

# Installs what a build of everything needs.
prepare() {
  if ! has_apt; then
    cat <<TEXT
This system has no apt, so nothing is installed. Kiln needs a C++20 compiler, CMake 3.21, the OpenCL headers and
loader, an OpenCL driver (PoCL for a CPU), fmt 9, xxHash, nlohmann-json, CLI11 and Catch2; and for
.npz files, libzip. FFTs need VkFFT, and linear algebra LAPACKE.
TEXT
    return
  fi
  install_with_device "${build_packages[@]}"
}

# Usage: configure PRESET [CMAKE_OPTION...]
configure() {
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  (cd "$root" && cmake --log-level=NOTICE --preset "$@")
}

# Usage: build PRESET [TARGET...]
build() {
  (cd "$root" && cmake --build --parallel "$cores" --preset "$1" ${2:+--target} "${@:2}")
}

# Usage: run_tests PRESET [CTEST_OPTION...]
run_tests() {
  (cd "$root" && ctest --parallel "$cores" --preset "$@")
}
