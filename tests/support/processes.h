// Real shared memory and real processes.

#ifndef MVCCKIT_TESTS_SUPPORT_PROCESSES_H_
#define MVCCKIT_TESTS_SUPPORT_PROCESSES_H_

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <memory>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "mvcckit/shared_memory.h"

namespace mvcckit {

inline int checked(int result, const char* call) {
  if (result == -1) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

// Each `map` gives the same bytes at another address.
class SharedFile {
 public:
  explicit SharedFile(std::size_t bytes)
      : file_(checked(memfd_create("mvcckit", 0), "memfd_create")), bytes_(bytes) {
    checked(ftruncate(file_, static_cast<off_t>(bytes)), "ftruncate");
  }
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;

  ~SharedFile() {
    for (void* const mapping : mappings_) munmap(mapping, bytes_);
    close(file_);
  }

  std::span<std::byte> map(int protection = PROT_READ | PROT_WRITE) {
    void* const mapping = mmap(nullptr, bytes_, protection, MAP_SHARED, file_, 0);
    checked(mapping == MAP_FAILED ? -1 : 0, "mmap");
    return {static_cast<std::byte*>(mappings_.emplace_back(mapping)), bytes_};
  }

  // How much of it the system has had to back.
  std::size_t bytes_in_use() const {
    struct stat status{};
    checked(fstat(file_, &status), "fstat");
    return static_cast<std::size_t>(status.st_blocks) * 512;
  }

 private:
  int file_;
  std::size_t bytes_;
  std::vector<void*> mappings_;
};

// A part in a file of its own, and its creator's view.
template <class Part>
class SharedPart {
 public:
  explicit SharedPart(internal::OptionsOf<Part> options = {})
      : options_(std::move(options)),
        file_(shared_bytes<Part>(options_)),
        part_(create_in<Part>(file_.map(), options_).value()) {}

  Part& operator*() const { return *part_; }
  Part* operator->() const { return part_.get(); }
  SharedFile& file() { return file_; }

  std::shared_ptr<Part> attach() { return attach_to<Part>(file_.map(), options_).value(); }

 private:
  internal::OptionsOf<Part> options_;
  SharedFile file_;
  std::shared_ptr<Part> part_;
};

// A process that exits with what `body` returns. It does not outlive this object or this process.
class Child {
 public:
  static constexpr int kKilled = -SIGKILL;

  template <std::invocable Body>
  explicit Child(Body body) : pid_(checked(fork(), "fork")) {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit([&]() noexcept { return body(); }());
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ != 0) kill();
  }

  pid_t pid() const { return pid_; }

  // The exit status, or minus the signal that ended it.
  int wait() {
    int status = 0;
    checked(waitpid(std::exchange(pid_, 0), &status, 0), "waitpid");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

  int kill() {
    ::kill(pid_, SIGKILL);
    return wait();
  }

 private:
  pid_t pid_;
};

}  // namespace mvcckit

#endif  // MVCCKIT_TESTS_SUPPORT_PROCESSES_H_
