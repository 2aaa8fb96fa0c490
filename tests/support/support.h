// What nearly every test uses. It includes only the base room, to keep the tests quick to compile.

#ifndef MVCCKIT_TESTS_SUPPORT_SUPPORT_H_
#define MVCCKIT_TESTS_SUPPORT_SUPPORT_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"

namespace mvcckit {

#if defined(__x86_64__) || defined(__i386__)
#define MVCCKIT_OTHER_POLICIES Cmpxchg8bPolicy, X87Policy, MutexPolicy
#else
#define MVCCKIT_OTHER_POLICIES MutexPolicy
#endif
using AllPolicies = testing::Types<NativePolicy, MVCCKIT_OTHER_POLICIES>;

// For a component's tests, which take as long again to compile for each policy. With `by_policy`,
// tests/BUILD builds them once for the native policy, and once for the others.
#ifdef MVCCKIT_TEST_POLICIES
using Policies = testing::Types<MVCCKIT_TEST_POLICIES>;
#endif

using XidTypes = testing::Types<std::uint32_t, std::uint64_t>;

// Declares a typed suite. The empty last argument keeps -Wpedantic quiet.
#define MVCCKIT_TYPED_SUITE(Name, TypeList) \
  template <class>                          \
  class Name : public testing::Test {};     \
  TYPED_TEST_SUITE(Name, TypeList, )

// The message of the misuse that `action` commits, or "no misuse".
template <class Action>
std::string misuse_of(Action action) {
  const MisuseHandler previous =
      set_misuse_handler([](const char* message) { throw std::logic_error(message); });
  std::string message = "no misuse";
  try {
    static_cast<void>(action());
  } catch (const std::logic_error& error) {
    message = error.what();
  }
  set_misuse_handler(previous);
  return message;
}

// The code and message of a result's error, in a form that tests can compare and print.
using Failure = std::pair<int, std::string>;

template <class T>
Failure error_of(const Result<T>& result) {
  return result ? Failure(-1, "no error") : Failure(result.error().code, result.error().message);
}

// Runs body(0) to body(count - 1), each on a thread of its own, and waits for them.
template <class Body>
void run_threads(std::size_t count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i < count; ++i) threads.emplace_back([&body, i] { body(i); });
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_SUPPORT_H_
