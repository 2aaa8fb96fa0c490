#include "examples/durable/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace durable {
namespace {

using Words = std::vector<std::uint64_t>;

template <class Number>
Number checked(Number result, const char* call) {
  if (result == -1) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

std::uint64_t checksum(const Words& words) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(&words[2]), 8 * (words.size() - 2));
}

// Calls field(value) for each number in `record`, and size(container) before a container's.
void for_each_field(auto& record, auto field, auto size) {
  const auto each_of = [&](auto& container, auto visit) {
    size(container);
    std::ranges::for_each(container, visit);
  };
  field(record.kind);
  each_of(record.xids, field);
  each_of(record.rows, [&](auto& row) {
    bool has_value = row.second.has_value();
    store::Value value = row.second.value_or(0);
    field(row.first), field(has_value), field(value);
    row.second = has_value ? std::optional(value) : std::nullopt;
  });
  each_of(record.prepared_record, field);
  field(record.checkpoint.last_lsn), field(record.checkpoint.next_xid);
  each_of(record.checkpoint.running, field);
  field(record.replay_from);
}

}  // namespace

std::string Record::to_bytes() const {
  Words words(2);
  const auto put = [&](auto value) { words.push_back(static_cast<std::uint64_t>(value)); };
  Record copy = *this;
  for_each_field(copy, put, [&](const auto& container) { put(container.size()); });
  if (checkpoint.tally) put(checkpoint.tally->since), put(checkpoint.tally->xids);
  words[0] = words.size();
  words[1] = checksum(words);
  return {reinterpret_cast<const char*>(words.data()), 8 * words.size()};
}

File::File(const std::filesystem::path& path)
    : descriptor_(checked(open(path.c_str(), O_RDWR | O_CREAT, 0600), "open")) {}

File::~File() {
  if (mapping_ != nullptr) munmap(mapping_, 8);
  close(descriptor_);
}

std::uint64_t File::size() const {
  struct stat status{};
  checked(fstat(descriptor_, &status), "fstat");
  return static_cast<std::uint64_t>(status.st_size);
}

std::optional<Record> File::read(std::uint64_t& offset, std::uint64_t end) const {
  Words words;
  const auto read_words = [&](std::uint64_t count) {
    if (offset >= end || count < 3 || count > (end - offset) / 8) return false;
    words.resize(static_cast<std::size_t>(count));
    const auto got = pread(descriptor_, words.data(), 8 * words.size(), static_cast<off_t>(offset));
    return static_cast<std::uint64_t>(checked(got, "pread")) == 8 * count;
  };
  if (!read_words(3) || !read_words(words[0]) || words[1] != checksum(words)) return std::nullopt;

  Record record;
  std::size_t next = 2;
  for_each_field(
      record, [&]<class Field>(Field& field) { field = static_cast<Field>(words.at(next++)); },
      [&](auto& container) { container.resize(static_cast<std::size_t>(words.at(next++))); });
  if (next < words.size()) {
    record.checkpoint.tally = {mvcckit::Lsn{words[next]}, words.at(next + 1)};
  }
  offset += 8 * words.size();
  return record;
}

void File::write(std::uint64_t offset, std::string_view bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const auto at = static_cast<off_t>(offset + done);
    done += static_cast<std::size_t>(
        checked(pwrite(descriptor_, &bytes[done], bytes.size() - done, at), "pwrite"));
  }
}

void File::rewrite_from(std::uint64_t offset) const {
  std::array<char, 4096> bytes{};
  while (
      const auto got = static_cast<std::size_t>(checked(
          pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)), "pread"))) {
    write(offset, {bytes.data(), got});
    offset += got;
  }
}

void File::cut_at(std::uint64_t size) const {
  checked(ftruncate(descriptor_, static_cast<off_t>(size)), "ftruncate");
}

void File::free_before(std::uint64_t offset) const {
  if (offset == 0) return;
  checked(fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                    static_cast<off_t>(offset)),
          "fallocate");
}

void File::sync() const { checked(fdatasync(descriptor_), "fdatasync"); }

std::atomic_ref<std::uint64_t> File::first_word() {
  if (mapping_ == nullptr) {
    cut_at(8);
    void* const mapping = mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    checked(mapping == MAP_FAILED ? -1 : 0, "mmap");
    mapping_ = mapping;
  }
  return std::atomic_ref(*static_cast<std::uint64_t*>(mapping_));
}

void sync_directory(const std::filesystem::path& path) {
  const int directory = checked(open(path.c_str(), O_RDONLY | O_DIRECTORY), "open");
  const int result = fsync(directory);
  close(directory);
  checked(result, "fsync");
}

}  // namespace durable
