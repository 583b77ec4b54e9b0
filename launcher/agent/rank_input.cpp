#include "launcher/agent/rank_input.h"

#include <utility>

namespace ramify::agent {

RankInput::RankInput(EventLoop& loop, std::size_t readers, bool others_read)
    : loop_(loop), readers_(readers), others_read_(others_read) {}

void RankInput::connect(std::size_t reader, Fd pipe) {
  readers_[reader].pipe.emplace(loop_, std::move(pipe));
  write(reader);
}

void RankInput::disconnect(std::size_t reader) {
  readers_[reader].pipe.reset();
  readers_[reader].gone = true;
  if (others_read_) readers_[reader].blocks.clear();
}

void RankInput::on_input(const tree::net::CreditedMessage& block) {
  for (std::size_t reader = 0; reader < readers_.size(); ++reader) {
    if (readers_[reader].gone && others_read_) continue;
    readers_[reader].blocks.push_back(block);
    if (readers_[reader].blocks.size() == 1) write(reader);
  }
}

void RankInput::write(std::size_t reader) {
  auto& [pipe, blocks, written_of_front, gone] = readers_[reader];
  while (pipe && !blocks.empty()) {
    const std::string_view rest = blocks.front().bytes.view().substr(written_of_front);
    const auto written = rest.empty() ? std::nullopt : write_some(pipe->fd(), rest);
    if (!written) {
      disconnect(reader);
    } else if (*written < rest.size()) {
      written_of_front += *written;
      pipe->when_writable([this, reader] { write(reader); });
      return;
    } else {
      written_of_front = 0;
      blocks.pop_front();
    }
  }
}

}  // namespace ramify::agent
