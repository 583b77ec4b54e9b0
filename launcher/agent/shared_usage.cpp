#include "launcher/agent/shared_usage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace ramify::agent {

// It begins as zeros. The writer fills the slot that is not the latest, and then counts the write.
struct SharedUsage::Page {
  struct Slot {
    std::uint32_t size;
    std::array<char, 1020> bytes;
  };

  std::atomic<std::uint32_t> writes;
  std::array<Slot, 2> slots;
};

void SharedUsage::Unmap::operator()(Page* page) const { munmap(page, sizeof(Page)); }

Fd SharedUsage::make_file() { return make_memory_file(std::string(sizeof(Page), '\0')); }

// Without MADV_DONTFORK, each of a daemon's forks would copy the mappings of all its running steps.
SharedUsage::SharedUsage(const Fd& file) {
  void* const memory =
      mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return;
  madvise(memory, sizeof(Page), MADV_DONTFORK);
  page_.reset(static_cast<Page*>(memory));
}

SharedUsage SharedUsage::inherited() {
  Fd file(STDERR_FILENO + 1);
  SharedUsage usage(file);
  file.release();
  return usage;
}

void SharedUsage::write(const proto::UsageSample& sample) {
  if (!page_) return;
  Page::Slot& slot = page_->slots[(page_->writes + 1) % 2];
  slot.size = static_cast<std::uint32_t>(sample.ByteSizeLong());
  if (sample.SerializeToArray(slot.bytes.data(), static_cast<int>(slot.bytes.size())))
    ++page_->writes;
}

void SharedUsage::clear() {
  if (page_) page_->writes = 0;
}

std::optional<proto::UsageSample> SharedUsage::read() const {
  while (page_ && page_->writes > 0) {
    const std::uint32_t writes = page_->writes;
    const Page::Slot slot = page_->slots[writes % 2];
    // The writer reuses the slot only after another write. Unlike a load, this follows the copy.
    if (page_->writes.fetch_add(0) != writes) continue;
    const std::string_view bytes(slot.bytes.data(), slot.bytes.size());
    if (proto::UsageSample sample; deserialize(bytes.substr(0, slot.size), sample)) return sample;
    break;
  }
  return std::nullopt;
}

}  // namespace ramify::agent
