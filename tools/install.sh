# shellcheck shell=bash
# Installs what a command of tools/dev lacks, and says so first. Sourced; prints to standard error.

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/mvcckit

say() { echo "tools/dev: $*" >&2; }
die() { say "$@"; exit 2; }
have() { command -v "$1" >/dev/null; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

need_packages() {
  if ! have dpkg-query; then
    say "not a Debian system; assuming that you have the equivalents of: $*"
    return
  fi
  local package native missing=()
  native=$(dpkg --print-architecture)
  for package; do
    local names=("$package")
    [[ $package == *:* ]] || names=("$package:$native" "$package:all")
    [[ $(dpkg-query -Wf '${db:Status-Abbrev}\n' "${names[@]}" 2>/dev/null) == *ii* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing Debian packages: ${missing[*]}"
  for package in "${missing[@]}"; do
    [[ $package != *:* ]] || as_root dpkg --add-architecture "${package#*:}"
  done
  as_root apt-get -q update >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qy --no-install-recommends install "${missing[@]}" >&2
}

# from_conda NAME VERSION DIRECTORY: installs a package from conda-forge, or fails.
from_conda() {
  local conda
  for conda in micromamba mamba conda; do
    have "$conda" || continue
    say "installing $1 $2 from conda-forge into $3"
    "$conda" create -qy -p "$3" --override-channels -c conda-forge "$1=$2" >&2 && return
  done
  return 1
}

# download URL FILE
download() {
  need_packages curl ca-certificates
  say "downloading $1 to $2"
  curl --fail --location --create-dirs --output "$2" "$1" >&2
}

# need_program NAME VERSION URL: puts NAME in $cache/NAME/bin, from conda-forge or else from URL.
need_program() {
  local name=$1 version=$2 url=$3
  local program=$cache/$name/bin/$name
  if [[ -x $program ]] || from_conda "$name" "$version" "$cache/$name"; then return; fi
  download "$url" "$program.part"
  chmod +x "$program.part"
  mv "$program.part" "$program"
}

# Sets `new_abseil` to a prefix with MODULE.bazel's abseil, from conda-forge or else from source.
need_new_abseil() {
  local version
  version=$(sed -nE 's/.*"abseil-cpp", version = "([0-9]+\.[0-9]+).*/\1/p' MODULE.bazel)
  new_abseil=$cache/abseil-$version
  [[ ! -e $new_abseil/installed ]] || return 0
  if ! from_conda libabseil "$version" "$new_abseil"; then
    local work=$new_abseil.build
    need_packages cmake make
    download "https://github.com/abseil/abseil-cpp/archive/refs/tags/$version.tar.gz" "$work/tar.gz"
    tar -xf "$work/tar.gz" -C "$work" --strip-components=1
    cmake -S "$work" -B "$work/out" -DCMAKE_CXX_STANDARD=20 -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_INSTALL_PREFIX="$new_abseil" -DCMAKE_INSTALL_LIBDIR=lib \
      -DBUILD_SHARED_LIBS=ON -DCMAKE_INSTALL_RPATH="$new_abseil/lib" >&2
    cmake --build "$work/out" --parallel "$(nproc)" --target install >&2
    rm -rf "$work"
  fi
  touch "$new_abseil/installed"
}

bazel_major() { "$1" --version 2>/dev/null | sed -nE 's/^bazel ([0-9]+).*/\1/p'; }

# Sets `bazel` to a Bazel 7, the last that can use Debian's rules.
need_bazel_7() {
  local version=7.7.1 machine
  bazel=bazel
  [[ $(bazel_major bazel) != 7 ]] || return 0
  machine=$(uname -m)
  need_program bazel "$version" \
    "https://github.com/bazelbuild/bazel/releases/download/$version/bazel-$version-linux-${machine/aarch64/arm64}"
  bazel=$cache/bazel/bin/bazel
  [[ ! -d $cache/bazel/lib/jvm ]] || export JAVA_HOME=$cache/bazel/lib/jvm
}

# Sets `bazel` to the program, and `bazel_mode` to the flags that say where its libraries are.
need_bazel() {
  bazel=bazel
  (($(bazel_major bazel || true) + 0 >= 7)) || need_bazel_7
  # Later versions cannot use Debian's rules, so they download the modules in MODULE.bazel.
  bazel_mode=()
  if have dpkg-query && [[ $(bazel_major "$bazel") == 7 ]]; then
    need_packages pkg-config bazel-rules-cc bazel-skylib libabsl-dev libgtest-dev "$@"
    # shellcheck disable=SC2034  # tools/dev reads it.
    bazel_mode=(--config=offline)
  fi
}

# The Python linters, and what the scripts import.
need_python_tools() {
  local python_tools=(ruff==0.17.8 mypy==2.5.0 psycopg==3.3.11 matplotlib==3.11.2)
  need_packages python3-venv
  if [[ $(cat "$cache/python/installed" 2>/dev/null) != "${python_tools[*]}" ]]; then
    say "installing ${python_tools[*]} into $cache/python"
    python3 -m venv "$cache/python"
    "$cache/python/bin/pip" install --quiet "${python_tools[@]}" >&2
    echo "${python_tools[*]}" >"$cache/python/installed"
  fi
}

need_linters() {
  local buildifier=8.5.1
  need_packages clang-format-19 clang-tidy-19 shellcheck g++ libabsl-dev libgtest-dev \
    libbenchmark-dev libboost1.81-dev relacy-dev librocksdb-dev libwiredtiger-dev
  need_program buildifier "$buildifier" \
    "https://github.com/bazelbuild/buildtools/releases/download/v$buildifier/buildifier-linux-$(dpkg --print-architecture)"
  need_python_tools
  PATH=$cache/buildifier/bin:$cache/python/bin:$PATH
}
