// Attaching while another process creates.

#include "mvcckit/internal/shared_memory/layout.h"
#include "tests/model/checker.h"

namespace model::region_header_model {
namespace {

struct Attaching : Execution {
  static constexpr unsigned kThreads = 2;

  struct Zeroed : Futex {
    Zeroed() : Futex(0) {}
  };

  void thread(unsigned index) override {
    if (index == 0) {
      header.unseal();
      part.write(1);
      header.seal(layout);
    } else if (const auto error = header.mismatch(layout)) {
      MODEL_CHECK(error->code == mvcckit::Error::kNotCreated);
    } else {
      MODEL_CHECK(part.read() == 1);
    }
  }

  mvcckit::internal::Layout layout{"Part", {{"size", 1}}};
  mvcckit::internal::RegionHeader<Zeroed> header;
  Plain part;
};

const bool added = add<Attaching>("shared memory: attaching during create", {exhaustive()});

}  // namespace
}  // namespace model::region_header_model
