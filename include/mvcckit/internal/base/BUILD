load("@rules_cc//cc:defs.bzl", "cc_library")

# Atomics, locks, xids and errors: what every other room uses.
cc_library(
    name = "base",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/atomic_u64.h",
        "//:include/mvcckit/lock.h",
        "//:include/mvcckit/misuse.h",
        "//:include/mvcckit/result.h",
        "//:include/mvcckit/version.h",
        "//:include/mvcckit/xid.h",
    ],
    linkopts = ["-pthread"],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal:__subpackages__",
    ],
)
