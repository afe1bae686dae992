# shellcheck shell=bash
# Shared by the scripts beside it: installs what is missing, and builds. Progress goes to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

build_packages=(g++ cmake make ninja-build libonnx-dev libprotobuf-dev protobuf-compiler libz3-dev libcli11-dev
  libfmt-dev nlohmann-json3-dev rapidjson-dev libpugixml-dev libre2-dev libtomlplusplus-dev zlib1g-dev libncurses-dev)
# shellcheck disable=SC2034
test_packages=(libgtest-dev libgmock-dev z3 python3 python3-venv binutils git)
# shellcheck disable=SC2034
lint_packages=(clang-format-14 clang-tidy-14 shellcheck)

say() { printf 'memplan: %s\n' "$*" >&2; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$1" 2>/dev/null) == ii* ]]; }

# Installs the Debian packages that are missing. Where it cannot, it names them and fails.
install_packages() {
  local package missing=() as_root=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian or Ubuntu; install your system's equivalents of: ${missing[*]}"
    return 1
  fi
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo true; }; }; then
      say "packages are missing; as root, run: apt-get install ${missing[*]}"
      return 1
    fi
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Any LLVM from 14 on will do, so one that is installed is kept.
llvm_package() { compgen -G '/usr/lib/llvm-*/lib/libLLVMSupport.a' >/dev/null || echo llvm-dev; }

# The tools may be there under other names, so CMake has the last word on what is missing.
install_build_packages() {
  local llvm
  mapfile -t llvm < <(llvm_package)
  install_packages "${build_packages[@]}" "${llvm[@]}" "$@" || command -v cmake >/dev/null || exit 2
}

# build FOLDER TARGET [CMAKE OPTION...]
build() {
  local folder=$1 target=$2 generator=() log
  shift 2
  if [[ ! -f $folder/CMakeCache.txt ]]; then
    say "building in ${folder#"$root"/}; the first time takes a few minutes"
    if command -v ninja >/dev/null; then generator=(-G Ninja); fi
  fi
  mkdir -p "$folder"
  log=$folder/last-build.log
  if (($# > 0)) || [[ ! -f $folder/build.ninja && ! -f $folder/Makefile ]]; then
    cmake -S "$root" -B "$folder" "${generator[@]}" "$@" >"$log" 2>&1 || { cat "$log" >&2 && exit 2; }
  fi
  cmake --build "$folder" --target "$target" --parallel "$(getconf _NPROCESSORS_ONLN)" >"$log" 2>&1 ||
    { tail -n 100 "$log" >&2 && exit 2; }
}

# Makes build/venv hold these requirement files, and puts it first on the PATH.
use_python_environment() {
  local venv=$root/build/venv file stamp
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  for file in "$@"; do
    stamp=$venv/${file//\//-}
    cmp -s "$root/$file" "$stamp" && continue
    say "installing the Python packages of $file"
    "$venv/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check -r "$root/$file" >&2
    cp "$root/$file" "$stamp"
  done
  export PATH=$venv/bin:$PATH
}
