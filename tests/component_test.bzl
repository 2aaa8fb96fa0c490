"""The rules for files of GoogleTest tests.

Most of a test's time goes into instantiating the library, so the files of each folder are compiled
as one unit. Each file therefore puts its names in a namespace that is named after it.
"""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def _test(name, policies, deps, **arguments):
    cc_test(
        name = name,
        size = "large",
        local_defines = ["MVCCKIT_TEST_POLICIES=" + policies],
        deps = deps + ["@googletest//:gtest_main"],
        **arguments
    )

def component_test(name, src, deps, data = [], by_policy = False):
    """Adds a file to its folder's unit, and declares the manual test `name`, which runs it alone.

    Args:
      name: The test's name.
      src: Its one source file.
      deps: The targets whose headers it includes, apart from GoogleTest.
      data: The files that it reads.
      by_policy: Says that it uses `Policies` or `Tables` from support/, so that the unit
        `other_policies` runs it again under the other atomic policies.
    """
    deps = deps + ["@googletest//:gtest"]
    _test(name, "NativePolicy", deps, srcs = [src], data = data, tags = ["manual"])
    cc_library(
        name = name + "_text",
        textual_hdrs = [src],
        data = data,
        tags = ["file=" + src] + (["by_policy"] if by_policy else []),
        deps = deps,
    )

def one_unit(name, srcs):
    """Generates `name`.cc, which includes each of `srcs`.

    Args:
      name: The generated file's name, without its extension.
      srcs: Source files in this package.
    """
    native.genrule(
        name = name + "_source",
        outs = [name + ".cc"],
        cmd = "printf '#include \"{}/%s\"\\n' {} >$@".format(native.package_name(), " ".join(srcs)),
    )

def _unit(name, policies, files, tags):
    one_unit(name, files.keys())
    _test(name, policies, files.values(), srcs = [name + ".cc"], tags = tags)

def test_units(name):
    """Declares the test FOLDER_`name` for each folder, and `other_policies`. It comes last.

    Args:
      name: The suffix of the folders' tests.
    """
    folders = {}
    by_policy = {}
    for text in native.existing_rules().values():
        for src in [tag.removeprefix("file=") for tag in text["tags"] if tag.startswith("file=")]:
            folders.setdefault(src.split("/")[0], {})[src] = text["name"]
            if "by_policy" in text["tags"]:
                by_policy[src] = text["name"]
    for folder, files in folders.items():
        _unit(folder + "_" + name, "NativePolicy", files, [])
    _unit("other_policies", "MVCCKIT_OTHER_POLICIES", by_policy, ["other_policies"])
