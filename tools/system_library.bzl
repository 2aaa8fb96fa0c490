"""Presents an installed library as a Bazel repository."""

def _link_flags(ctx, package):
    if not package:
        return []
    result = ctx.execute(["pkg-config", "--libs-only-l", package])
    if result.return_code != 0:
        fail("pkg-config does not know %s; install it, or run tools/dev\n%s" % (package, result.stderr))
    return [flag for flag in result.stdout.strip().split(" ") if flag]

def _system_library(ctx):
    rules = {}
    for label, package in ctx.attr.targets.items():
        directory, name = label.split(":")
        rules.setdefault(directory, []).append(
            'cc_library(name = %r, linkopts = %r, visibility = ["//visibility:public"])' %
            (name, _link_flags(ctx, package)),
        )
    for directory, lines in rules.items():
        ctx.file("./%s/BUILD" % directory, "\n".join(lines))

system_library = repository_rule(
    implementation = _system_library,
    attrs = {
        "targets": attr.string_dict(
            doc = "From 'directory:name' to a pkg-config package, or to '' for headers only.",
        ),
    },
    local = True,
)
