// What the tests share.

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
#include "mvcckit/csn_table.h"
#include "mvcckit/misuse.h"
#include "mvcckit/result.h"
#include "mvcckit/transaction_table.h"

namespace mvcckit {

#if defined(__x86_64__) || defined(__i386__)
using Policies = testing::Types<NativePolicy, Cmpxchg8bPolicy, X87Policy, MutexPolicy>;
#else
using Policies = testing::Types<NativePolicy, MutexPolicy>;
#endif

template <class... Policy>
testing::Types<TransactionTable<Policy>..., CsnTable<Policy>...> tables_for(
    testing::Types<Policy...>);

// Both tables under every policy, and under the default one.
using Tables = decltype(tables_for(Policies()));
using DefaultTables = testing::Types<TransactionTable<>, CsnTable<>>;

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

// Begins and finishes `count` xids, one after another.
void commit_many(auto& table, std::size_t count) {
  for (; count > 0; --count) static_cast<void>(table.finish(table.begin().value()));
}

// A policy and a lock for one thread, which count how often shared memory is touched.
inline std::size_t shared_accesses = 0;

struct CountingPolicy : NativePolicy {
  struct Cell {
    std::uint64_t load(std::memory_order /*order*/) const { return ++shared_accesses, value; }
    void store(std::uint64_t desired, std::memory_order order) { exchange(desired, order); }
    std::uint64_t exchange(std::uint64_t desired, std::memory_order /*order*/) {
      return ++shared_accesses, std::exchange(value, desired);
    }
    std::uint64_t fetch_add(std::uint64_t delta, std::memory_order order) {
      return exchange(value + delta, order);
    }
    bool compare_exchange_strong(std::uint64_t& expected, std::uint64_t desired,
                                 std::memory_order order, std::memory_order /*failure*/) {
      const bool equal = value == expected;
      expected = exchange(equal ? desired : value, order);
      return equal;
    }

    explicit Cell(std::uint64_t initial) : value(initial) {}
    std::uint64_t value;
  };
};

struct CountingLock {
  static void lock() { ++shared_accesses; }
  static void unlock() {}
};

std::size_t shared_accesses_of(auto action) {
  shared_accesses = 0;
  action();
  return shared_accesses;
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
