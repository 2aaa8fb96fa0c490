# WORKSPACE mode (--noenable_bzlmod) builds against the system's libraries, under the labels that
# their modules have in MODULE.bazel.

workspace(name = "mvcckit")

load("//tools:system_library.bzl", "system_library")

system_library(
    name = "abseil-cpp",
    targets = {
        "absl/cleanup:cleanup": "absl_cleanup",
        "absl/container:flat_hash_map": "absl_flat_hash_map",
        "absl/container:flat_hash_set": "absl_flat_hash_set",
        "absl/container:inlined_vector": "absl_inlined_vector",
        "absl/flags:flag": "absl_flags",
        "absl/flags:parse": "absl_flags_parse",
        "absl/hash:hash": "absl_hash",
        "absl/strings:str_format": "absl_str_format",
        "absl/strings:strings": "absl_strings",
    },
)

system_library(
    name = "googletest",
    targets = {
        ":gtest": "gtest",
        ":gtest_main": "gtest_main",
    },
)

system_library(
    name = "google_benchmark",
    targets = {":benchmark": "benchmark"},
)

system_library(
    name = "zlib",
    targets = {":zlib": "zlib"},
)

system_library(
    name = "boost.lockfree",
    targets = {":boost.lockfree": ""},
)

system_library(
    name = "boost.unordered",
    targets = {":boost.unordered": ""},
)
