// begin_transaction and rollback_transaction at snapshot isolation, on an in-memory database.

#include <wiredtiger.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "benchmarks/peers/peers.h"

namespace bench {
namespace {

class WiredTiger {
 public:
  explicit WiredTiger(std::size_t writers) {
    const std::string config = "create,in_memory,session_max=" + std::to_string(writers + 16);
    WT_CONNECTION* connection = nullptr;
    check(wiredtiger_open(directory_.path().c_str(), nullptr, config.c_str(), &connection));
    connection_.reset(connection);
    reader_ = open_session();
    check(reader_->create(reader_, "table:t", "key_format=q,value_format=q"));
    for (std::size_t i = 0; i < writers; ++i) {
      WT_SESSION* const session = open_session();
      check(session->open_cursor(session, "table:t", nullptr, nullptr, &writers_.emplace_back()));
      begin(i);
    }
  }

  void commit(std::size_t writer) {
    WT_SESSION* const session = writers_[writer]->session;
    check(session->commit_transaction(session, nullptr));
    begin(writer);
  }

  void snapshot() {
    check(reader_->begin_transaction(reader_, nullptr));
    check(reader_->rollback_transaction(reader_, nullptr));
  }

 private:
  struct Close {
    void operator()(WT_CONNECTION* connection) const { connection->close(connection, nullptr); }
  };

  static void check(int status) {
    if (status != 0) require(false, wiredtiger_strerror(status));
  }

  // The isolation is the session's, so that no call has a configuration string to parse.
  WT_SESSION* open_session() {
    WT_SESSION* session = nullptr;
    check(connection_->open_session(connection_.get(), nullptr, "isolation=snapshot", &session));
    return session;
  }

  void begin(std::size_t writer) {
    WT_CURSOR* const cursor = writers_[writer];
    check(cursor->session->begin_transaction(cursor->session, nullptr));
    cursor->set_key(cursor, static_cast<std::int64_t>(writer));
    cursor->set_value(cursor, std::int64_t{1});
    check(cursor->insert(cursor));
  }

  ScratchDirectory directory_;
  std::unique_ptr<WT_CONNECTION, Close> connection_;  // Closes the sessions and cursors too.
  WT_SESSION* reader_ = nullptr;
  std::vector<WT_CURSOR*> writers_;
};

const bool registered = at_start([] {
  benchmark::AddCustomContext("wiredtiger", WIREDTIGER_VERSION_STRING);
  add_peer<WiredTiger>("wiredtiger");
});

}  // namespace
}  // namespace bench
