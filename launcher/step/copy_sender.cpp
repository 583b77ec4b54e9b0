#include "launcher/step/copy_sender.h"

#include <utility>

#include "base/size.h"
#include "base/text.h"
#include "launcher/overlay/copy_block.h"
#include "tree/net/frame.h"
#include "tree/sequencer.h"

namespace ramify::step {
namespace {

// A block that fits in one frame is not copied again on its way.
constexpr std::size_t block_size =
    tree::net::max_payload_size - overlay::CopyBlock::header_size - tree::Stamp::size;
constexpr std::size_t blocks_per_read = 10;
constexpr Duration progress_period{500};

}  // namespace

CopySender::CopySender(EventLoop& loop, const proto::RankOptions& options,
                       std::span<const proto::FileList> files, Actions actions)
    : options_(options),
      files_(files),
      actions_(std::move(actions)),
      worker_(loop),
      next_read_(loop),
      next_progress_(loop),
      window_([this](std::size_t cost) {
        bytes_sent_ += cost - tree::net::cost_of(overlay::CopyBlock::header_size);
        if (!next_read_.pending()) next_read_.soon([this] { read_if_wanted(); });
      }) {}

void CopySender::start() {
  if (needed_.empty() || is_stopped_) return;
  for (const auto& [world, index] : needed_)
    bytes_due_ += options_.copies(static_cast<int>(index)).size();
  unsent_.merge(needed_);
  if (actions_.show_progress)
    next_progress_.after(2 * progress_period, [this] { show_progress(); });
  read_if_wanted();
}

void CopySender::stop() {
  is_stopped_ = true;
  if (actions_.show_progress && next_progress_.pending()) actions_.show_progress("");
  next_progress_.cancel();
}

void CopySender::read_if_wanted() {
  if (is_reading_ || is_stopped_ || unsent_.empty() ||
      !window_.has_room(tree::net::files_window_size))
    return;
  is_reading_ = true;
  const auto [world, index] = *unsent_.begin();
  if (!packer_) {
    source_ = options_.copies(static_cast<int>(index)).source();
    packer_ = std::make_shared<cache::Packer>(source_, files_[index]);
  }
  worker_.run([this, packer = packer_, header = overlay::CopyBlock{HostId{world}, index}.header()] {
    Result<std::vector<Bytes>> blocks;
    while (blocks && blocks->size() < blocks_per_read && !packer->is_done()) {
      std::string block = header;
      const Status was_read = packer->read(block, block_size);
      blocks->emplace_back(std::move(block));
      if (!was_read) blocks = fail(was_read.error());
    }
    return [this, blocks = std::move(blocks)] { on_read(blocks); };
  });
}

void CopySender::on_read(const Result<std::vector<Bytes>>& blocks) {
  if (is_stopped_) return;
  if (!blocks) return actions_.fail(blocks.error());
  for (const Bytes& block : *blocks) actions_.send(window_.charge(block));
  if (packer_->is_done()) {
    packer_.reset();
    unsent_.erase(unsent_.begin());
  }
  is_reading_ = false;
  read_if_wanted();
}

void CopySender::show_progress() {
  if (unsent_.empty() && bytes_sent_ >= bytes_due_) return actions_.show_progress("");
  actions_.show_progress(fmt::format("copying {}: {} of {}", printable(source_.filename().native()),
                                     format_size(std::min(bytes_sent_, bytes_due_)),
                                     format_size(bytes_due_)));
  next_progress_.after(progress_period, [this] { show_progress(); });
}

}  // namespace ramify::step
