load("@rules_cc//cc:defs.bzl", "cc_library")

# The C interface's headers, and the parts that only src/ needs.
cc_library(
    name = "c_api",
    hdrs = glob(["*.h"]) + [
        "//:include/mvcckit/c_api.h",
        "//:include/mvcckit/c_base.h",
        "//:include/mvcckit/c_clean_up.h",
        "//:include/mvcckit/c_flat.h",
        "//:include/mvcckit/c_reader.h",
        "//:include/mvcckit/c_ring.h",
        "//:include/mvcckit/c_ssi.h",
        "//:include/mvcckit/c_table.h",
    ],
    strip_include_prefix = "/include",
    visibility = ["//:insiders"],
    deps = [
        "//include/mvcckit/internal/base",
        "//include/mvcckit/internal/csn_table",
        "//include/mvcckit/internal/horizon",
        "//include/mvcckit/internal/parts",
        "//include/mvcckit/internal/ring",
        "//include/mvcckit/internal/shared_memory",
        "//include/mvcckit/internal/table",
    ],
)
