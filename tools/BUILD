package(default_visibility = ["//:__subpackages__"])

config_setting(
    name = "x86_64",
    constraint_values = ["@platforms//cpu:x86_64"],
)

# With only CC changed, Bazel still takes the target for the host.
config_setting(
    name = "cross_compiling_on_x86_64",
    constraint_values = ["@platforms//cpu:x86_64"],
    define_values = {"cross": "true"},
)
