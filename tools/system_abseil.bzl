"""For WORKSPACE users who have abseil installed, and do not build it."""

load(":system_library.bzl", "system_library")

def system_abseil(name = "abseil-cpp"):
    """Presents the parts of the system's abseil that mvcckit uses, as pkg-config reports them."""
    system_library(
        name = name,
        targets = {
            "absl/cleanup:cleanup": "absl_cleanup",
            "absl/container:flat_hash_set": "absl_flat_hash_set",
            "absl/container:inlined_vector": "absl_inlined_vector",
            "absl/hash:hash": "absl_hash",
        },
    )
