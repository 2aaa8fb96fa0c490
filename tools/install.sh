# shellcheck shell=bash
# Installs what a command of tools/dev lacks, and says so first. Sourced; prints to standard error.
#
# A command calls the `need_` functions, and then `ready`. In a dry run they only note what they
# would install, and `ready` lists that and exits.

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/mvcckit
dry_run=false
needs=()

say() { echo "tools/dev: $*" >&2; }
die() { say "$@"; exit 2; }
have() { command -v "$1" >/dev/null; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Runs an installer, but not beside that of another tools/dev. Without flock it just runs.
alone() {
  mkdir -p "$cache"
  (
    ! have flock || flock 9
    "$@"
  ) 9>"$cache/lock"
}

# must_install SOURCE NAME TEST...: notes a need, and succeeds if TEST fails and this is no dry run.
must_install() {
  local state=missing
  [[ $1 != debian ]] || have dpkg-query || state=unknown
  ! "${@:3}" || state=installed
  needs+=("$(printf '%-9s %-11s %s' "$state" "$1" "$2")")
  [[ $state != installed && $dry_run == false ]]
}

ready() {
  [[ $dry_run == true ]] || return 0
  printf '%s\n' "${needs[@]}" | sort -bu -k2
  exit 0
}

has_package() {
  have dpkg-query || return 1
  local names=("$1")
  [[ $1 == *:* ]] || names=("$1:$(dpkg --print-architecture)" "$1:all")
  [[ $(dpkg-query -Wf '${db:Status-Abbrev}\n' "${names[@]}" 2>/dev/null) == *ii* ]]
}

need_packages() {
  local package missing=()
  for package; do
    ! must_install debian "$package" has_package "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! have dpkg-query; then
    say "not a Debian system; assuming that you have the equivalents of: ${missing[*]}"
    return
  fi
  say "installing Debian packages with apt-get, as root: ${missing[*]}"
  alone install_packages "${missing[@]}"
}

install_packages() {
  local package
  for package; do
    [[ $package == *:* && $(dpkg --print-foreign-architectures) != *"${package#*:}"* ]] || continue
    say "adding the architecture ${package#*:} to dpkg"
    as_root dpkg --add-architecture "${package#*:}"
  done
  as_root apt-get -q update >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qy --no-install-recommends install "$@" >&2
}

has_conda() { have micromamba || have mamba || have conda; }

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

# must_fetch NAME VERSION FILE [PACKAGE...]: as must_install, for what comes from conda-forge or else
# is downloaded and built with each PACKAGE.
must_fetch() {
  local source=conda-forge
  if ! has_conda; then
    source=release
    [[ -e $3 ]] || need_packages curl ca-certificates "${@:4}"
  fi
  must_install "$source" "$1=$2" test -e "$3"
}

# download URL FILE
download() {
  say "downloading $1 to $2"
  curl --fail --location --create-dirs --output "$2" "$1" >&2
}

# need_program NAME VERSION URL: puts NAME in $cache/NAME/bin, from conda-forge or else from URL,
# which is the program or a .tar.gz that holds it.
need_program() {
  ! must_fetch "$1" "$2" "$cache/$1/installed" || alone install_program "$@"
}

install_program() {
  [[ -e $cache/$1/installed ]] || fetch_program "$@"
  touch "$cache/$1/installed"
}

fetch_program() {
  local name=$1 version=$2 url=$3
  local program=$cache/$name/bin/$name
  ! from_conda "$name" "$version" "$cache/$name" || return 0
  have curl || install_packages curl ca-certificates
  download "$url" "$program.part"
  if [[ $url == *.tar.gz ]]; then
    mv "$program.part" "$program.tar.gz"
    tar -xOf "$program.tar.gz" "$name" >"$program.part"
    rm "$program.tar.gz"
  fi
  chmod +x "$program.part"
  mv "$program.part" "$program"
}

# need_module MODULE CONDA_NAME TAG_URL [CMAKE_FLAG...]: sets `module_prefix` to a prefix with
# MODULE.bazel's version of a library, from conda-forge or else from the archive TAG_URL + version.
need_module() {
  local version
  version=$(sed -nE "s/.*\"$1\", version = \"([0-9.]*[0-9]).*/\1/p" MODULE.bazel)
  module_prefix=$cache/$1-$version
  must_fetch "$2" "$version" "$module_prefix/installed" cmake make || return 0
  if ! alone from_conda "$2" "$version" "$module_prefix"; then
    local work=$module_prefix.build
    need_packages curl ca-certificates cmake make
    download "$3$version.tar.gz" "$work/tar.gz"
    tar -xf "$work/tar.gz" -C "$work" --strip-components=1
    cmake -S "$work" -B "$work/out" -DCMAKE_CXX_STANDARD=20 -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_INSTALL_PREFIX="$module_prefix" -DCMAKE_INSTALL_LIBDIR=lib \
      -DBUILD_SHARED_LIBS=ON -DCMAKE_INSTALL_RPATH="$module_prefix/lib" "${@:4}" >&2
    cmake --build "$work/out" --parallel "$(nproc)" --target install >&2
    rm -rf "$work"
  fi
  touch "$module_prefix/installed"
}

need_module_abseil() {
  need_module abseil-cpp libabseil https://github.com/abseil/abseil-cpp/archive/refs/tags/
}

need_module_benchmark() {
  need_module google_benchmark benchmark https://github.com/google/benchmark/archive/refs/tags/v \
    -DBENCHMARK_ENABLE_TESTING=OFF
}

bazel_major() { bazel --version 2>/dev/null | sed -nE 's/^bazel ([0-9]+).*/\1/p'; }

# Sets `bazel` to a Bazel 7, the last that can use Debian's rules.
need_bazel_7() {
  local version=7.7.1 machine
  bazel=bazel
  [[ $(bazel_major) != 7 ]] || return 0
  machine=$(uname -m)
  need_program bazel "$version" \
    "https://github.com/bazelbuild/bazel/releases/download/$version/bazel-$version-linux-${machine/aarch64/arm64}"
  bazel=$cache/bazel/bin/bazel
  [[ ! -d $cache/bazel/lib/jvm ]] || export JAVA_HOME=$cache/bazel/lib/jvm
}

# Sets `bazel` to the program, and `bazel_mode` to the flags that say where its libraries are. The
# arguments are further libraries, as Debian packages.
# shellcheck disable=SC2034  # tools/dev reads both.
need_bazel() {
  bazel=bazel bazel_mode=()
  # Later versions cannot use Debian's rules, so they download the modules in MODULE.bazel.
  (($(bazel_major || true) + 0 <= 7)) || return 0
  need_bazel_7
  have dpkg-query || return 0
  need_packages pkg-config bazel-rules-cc bazel-skylib libabsl-dev libgtest-dev "$@"
  bazel_mode=(--config=offline)
}

has_python_tool() { grep -qsw -F "$1" "$cache/python/installed"; }

# The Python linters, and what the scripts import.
need_python_tools() {
  local tool stale=false tools=(ruff==0.17.8 mypy==2.5.0 psycopg==3.3.11 matplotlib==3.11.2)
  need_packages python3-venv
  for tool in "${tools[@]}"; do
    ! must_install pypi "$tool" has_python_tool "$tool" || stale=true
  done
  [[ $stale == true ]] || return 0
  alone install_python_tools "${tools[@]}"
}

install_python_tools() {
  say "installing $* into $cache/python"
  python3 -m venv "$cache/python"
  "$cache/python/bin/pip" install --quiet "$@" >&2
  echo "$*" >"$cache/python/installed"
}

need_linters() {
  local buildifier=8.5.1 actionlint=1.7.12 machine
  machine=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  # clang-tidy 22 passes over system headers, and so takes a third of the time that 19 does.
  need_packages git clang-format-22 clang-tidy-22 shellcheck g++ libabsl-dev libgtest-dev \
    libbenchmark-dev libboost1.81-dev relacy-dev librocksdb-dev libwiredtiger-dev zlib1g-dev
  need_program buildifier "$buildifier" \
    "https://github.com/bazelbuild/buildtools/releases/download/v$buildifier/buildifier-linux-$machine"
  need_program actionlint "$actionlint" \
    "https://github.com/rhysd/actionlint/releases/download/v$actionlint/actionlint_${actionlint}_linux_$machine.tar.gz"
  need_python_tools
  PATH=$cache/buildifier/bin:$cache/python/bin:$PATH:$cache/actionlint/bin
}
