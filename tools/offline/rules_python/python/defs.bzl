"""The two names that Bazel 7 loads from rules_python."""

py_binary = native.py_binary  # buildifier: disable=native-py
py_test = native.py_test  # buildifier: disable=native-py
