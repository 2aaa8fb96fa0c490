// What the tests share.

#ifndef MVCCKIT_TESTS_SUPPORT_H_
#define MVCCKIT_TESTS_SUPPORT_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "mvcckit/atomic_u64.h"
#include "mvcckit/misuse.h"

namespace mvcckit {

#if defined(__x86_64__) || defined(__i386__)
using Policies = testing::Types<NativePolicy, Cmpxchg8bPolicy, X87Policy, MutexPolicy>;
#else
using Policies = testing::Types<NativePolicy, MutexPolicy>;
#endif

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

// Runs body(0) to body(count - 1), each on a thread of its own, and waits for them.
template <class Body>
void run_threads(std::size_t count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i < count; ++i) threads.emplace_back([&body, i] { body(i); });
}

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_H_
