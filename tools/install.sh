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

# need_program NAME VERSION URL: puts NAME in $cache/NAME/bin, from conda-forge or else from URL.
need_program() {
  local name=$1 version=$2 url=$3 conda
  local program=$cache/$name/bin/$name
  [[ ! -x $program ]] || return 0
  for conda in micromamba mamba conda; do
    have "$conda" || continue
    say "installing $name $version from conda-forge into $cache/$name"
    "$conda" create -qy -p "$cache/$name" --override-channels -c conda-forge "$name=$version" >&2 &&
      return
  done
  need_packages curl ca-certificates
  say "downloading $url into $cache/$name"
  curl --fail --location --create-dirs --output "$program.part" "$url" >&2
  chmod +x "$program.part"
  mv "$program.part" "$program"
}

bazel_major() { "$1" --version 2>/dev/null | sed -nE 's/^bazel ([0-9]+).*/\1/p'; }

# Sets `bazel` to the program, and `bazel_mode` to the flags that say where its libraries are.
need_bazel() {
  local version=7.7.1 machine
  bazel=bazel
  if ! have bazel || (($(bazel_major bazel || true) + 0 < 7)); then
    machine=$(uname -m)
    need_program bazel "$version" \
      "https://github.com/bazelbuild/bazel/releases/download/$version/bazel-$version-linux-${machine/aarch64/arm64}"
    bazel=$cache/bazel/bin/bazel
    [[ ! -d $cache/bazel/lib/jvm ]] || export JAVA_HOME=$cache/bazel/lib/jvm
  fi
  # Later versions cannot use Debian's rules, so they download the modules in MODULE.bazel.
  bazel_mode=()
  if have dpkg-query && [[ $(bazel_major "$bazel") == 7 ]]; then
    need_packages pkg-config bazel-rules-cc bazel-skylib libabsl-dev libgtest-dev "$@"
    # shellcheck disable=SC2034  # tools/dev reads it.
    bazel_mode=(--config=offline)
  fi
}

need_linters() {
  local buildifier=8.5.1 python_tools=(ruff==0.17.8 mypy==2.5.0 psycopg==3.3.11)
  need_packages clang-format-19 clang-tidy-19 shellcheck python3-venv g++ \
    libabsl-dev libgtest-dev libbenchmark-dev libboost1.81-dev relacy-dev
  need_program buildifier "$buildifier" \
    "https://github.com/bazelbuild/buildtools/releases/download/v$buildifier/buildifier-linux-$(dpkg --print-architecture)"
  if [[ $(cat "$cache/python/installed" 2>/dev/null) != "${python_tools[*]}" ]]; then
    say "installing ${python_tools[*]} into $cache/python"
    python3 -m venv "$cache/python"
    "$cache/python/bin/pip" install --quiet "${python_tools[@]}" >&2
    echo "${python_tools[*]}" >"$cache/python/installed"
  fi
  PATH=$cache/buildifier/bin:$cache/python/bin:$PATH
}
