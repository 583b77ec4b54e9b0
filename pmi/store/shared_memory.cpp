#include "pmi/store/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace ramify::pmi::store {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;
// These are newer than RHEL 8's headers. A kernel that lacks one refuses it, which does no harm.
constexpr int seal_future_write = 0x10;  // F_SEAL_FUTURE_WRITE
constexpr int populate_write = 23;       // MADV_POPULATE_WRITE

// 'ulimit -f' applies to files in memory too, and a dictionary must not be limited by it.
bool files_can_grow() {
  constexpr rlim_t ample = rlim_t{1} << 37;
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= ample;
}

char* checked_mapping(void* address) {
  checked(address == MAP_FAILED ? -1 : 0, "cannot map memory for the PMI dictionary");
  return static_cast<char*>(address);
}

}  // namespace

SharedMemory::SharedMemory(std::size_t size)
    : data_(checked_mapping(mmap(nullptr, size, read_write, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
      size_(size) {}

const Fd& SharedMemory::share(std::size_t used) {
  if (file_ || !files_can_grow()) return read_only_;
  file_ = Fd(memfd_create("ramify-pmi", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file_) return read_only_;
  resize_file(size_);
  char* const shared =
      checked_mapping(mmap(nullptr, size_, read_write, MAP_SHARED, file_.get(), 0));
  // Other hosts' chunks may have come already. Each piece is freed once it is copied.
  constexpr std::size_t piece = std::size_t{2} * 1024 * 1024;
  for (std::size_t offset = 0; offset < size_; offset += piece) {
    if (offset < used) std::memcpy(shared + offset, data_ + offset, std::min(piece, used - offset));
    munmap(data_ + offset, std::min(piece, size_ - offset));
  }
  data_ = shared;

  // The seals hold even against a reader that opens the file anew through /proc, as root can. This
  // mapping stays writable, and so does what mremap adds to it.
  fcntl(file_.get(), F_ADD_SEALS, seal_future_write);
  fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL);
  fchmod(file_.get(), S_IRUSR);
  read_only_ = Fd(open(fmt::format("/proc/self/fd/{}", file_.get()).c_str(), O_RDONLY | O_CLOEXEC));
  return read_only_;
}

SharedMemory::~SharedMemory() { munmap(data_, size_); }

void SharedMemory::grow(std::size_t size) {
  resize_file(size);
  data_ = checked_mapping(mremap(data_, size_, size, MREMAP_MAYMOVE));
  size_ = size;
  madvise(data_, size_, MADV_HUGEPAGE);
}

void SharedMemory::populate(std::size_t offset, std::size_t size) const {
  static const auto page_size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  madvise(data_ + offset - offset % page_size, size + offset % page_size, populate_write);
}

// EPERM means that a reader has made the file longer still.
void SharedMemory::resize_file(std::size_t size) const {
  if (file_ && ftruncate(file_.get(), static_cast<off_t>(size)) != 0 && errno != EPERM)
    checked(-1, "cannot make room for the PMI dictionary");
}

}  // namespace ramify::pmi::store
