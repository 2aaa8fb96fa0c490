# shellcheck shell=bash
# What the test scripts share. Sourced, after `set -e` and with `bazel` set to the program.

out=$(mktemp -d)
step=setup
passed=0

finish() {
  if (($?)); then
    tail -n 60 "$out/log" >&2
    echo "FAILED: $step" >&2
  fi
  chmod -R u+w "$out" # Bazel leaves read-only directories.
  rm -rf "$out"
}
trap finish EXIT

# Runs a step in an empty directory. It is in no condition, so that any failing command fails it.
check() {
  local start=$SECONDS
  step=$*
  mkdir "$out/${step// /-}"
  (cd "$out/${step// /-}" && "$@") >"$out/log" 2>&1
  echo "ok: $step ($((SECONDS - start)) s)"
  passed=$((passed + 1))
}

fail() { echo "$*" >&2; exit 1; }
expect() { [[ $2 == "$3" ]] || fail "$1: got '$2', expected '$3'"; }

# expect_failure PATTERN COMMAND...: the command fails, and prints a line that matches.
expect_failure() {
  local output
  ! output=$("${@:2}" 2>&1) || fail "this should have failed: ${*:2}"
  grep -E "$1" <<<"$output" || fail "no line matches '$1' in: $output"
}

# In batch mode, Bazel leaves no server behind.
run_bazel() { "${bazel:?}" --batch --nohome_rc --nosystem_rc --output_base="$out/bazel" "$@"; }
