load("@rules_cc//cc:defs.bzl", "cc_library")

# The invalidation ring and its registry of subscribers.
cc_library(
    name = "ring",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/invalidation_ring.h",
        "//:include/mvcckit/subscriber_registry.h",
    ],
    strip_include_prefix = "/include",
    visibility = [
        "//:insiders",
        "//include/mvcckit/internal/c_api:__pkg__",
        "//include/mvcckit/internal/transaction:__pkg__",
    ],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/shared_memory",
    ],
)
