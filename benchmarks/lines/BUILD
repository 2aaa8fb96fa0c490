load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "cores",
    hdrs = ["cores.h"],
    visibility = ["//:__subpackages__"],
)
