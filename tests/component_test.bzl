"""The rule for a file of GoogleTest tests."""

load("@rules_cc//cc:defs.bzl", "cc_test")

def component_test(name, src, deps, data = [], by_policy = False, one_thread = False):
    """Declares the test `name`.

    Args:
      name: The test's name.
      src: Its one source file.
      deps: The targets whose headers it includes, apart from GoogleTest.
      data: The files that it reads.
      by_policy: Gives it `Policies` and `Tables` from support/, and declares a second test that
        runs it under the other atomic policies, with --config=policies.
      one_thread: Says that it starts no thread, so that the gate need not run it under
        ThreadSanitizer.
    """
    common = {
        "data": data,
        "deps": deps + ["@googletest//:gtest", "@googletest//:gtest_main"],
        "size": "medium",
        "srcs": [src],
    }
    cc_test(
        name = name,
        local_defines = ["MVCCKIT_TEST_POLICIES=NativePolicy"] if by_policy else [],
        tags = ["one_thread"] if one_thread else [],
        **common
    )
    if by_policy:
        cc_test(
            name = name + "_other_policies",
            local_defines = ["MVCCKIT_TEST_POLICIES=MVCCKIT_OTHER_POLICIES"],
            tags = ["other_policies"],
            **common
        )
