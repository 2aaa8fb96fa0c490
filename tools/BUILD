# A package, so that WORKSPACE can load system_library.bzl.
