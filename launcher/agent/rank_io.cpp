#include "launcher/agent/rank_io.h"

#include <utility>

namespace ramify::agent {

RankIo::RankIo(EventLoop& loop, const HostPlan& plan, const Reporter& reporter)
    : loop_(loop),
      plan_(plan),
      output_(loop, reporter, tree::net::Stream::output),
      errors_(loop, reporter, tree::net::Stream::errors) {
  for (const Rank rank : plan.world.local_ranks) {
    if (plan.reads_input(rank)) readers_.try_emplace(rank);
  }
}

std::array<Fd, 3> RankIo::open_streams(Rank rank) {
  Pipe input = readers_.contains(rank) ? make_pipe() : Pipe{open_null()};
  if (input.writer) {
    readers_.at(rank).pipe.emplace(loop_, std::move(input.writer));
    write_input(rank);
  }
  const bool is_alone = plan_.world.size() == 1 && !plan_.world.parent;
  const LineSplitter splitter(plan_.world.in_step(rank), is_alone);
  return {std::move(input.reader), output_.open_pipe(splitter), errors_.open_pipe(splitter)};
}

void RankIo::on_input(const tree::net::CreditedMessage& block) {
  for (auto next = readers_.begin(); next != readers_.end();) {
    auto& [rank, reader] = *next++;
    reader.blocks.push_back(block);
    if (reader.blocks.size() == 1) write_input(rank);
  }
}

// A sole reader keeps its blocks and their credit, so that the launcher reads no further. One of
// several must not hold up the others.
void RankIo::close_input(Rank rank) {
  if (plan_.options().input() == proto::RankOptions::ALL_RANKS) readers_.erase(rank);
  if (readers_.contains(rank)) readers_.at(rank).pipe.reset();
}

void RankIo::write_input(Rank rank) {
  auto& [pipe, blocks, written_of_front] = readers_.at(rank);
  while (pipe && !blocks.empty()) {
    const std::string_view rest = blocks.front().bytes.view().substr(written_of_front);
    const auto written = rest.empty() ? std::nullopt : write_some(pipe->fd(), rest);
    if (!written) {
      close_input(rank);
      return;
    }
    if (*written < rest.size()) {
      written_of_front += *written;
      pipe->when_writable([this, rank] { write_input(rank); });
      return;
    }
    written_of_front = 0;
    blocks.pop_front();
  }
}

}  // namespace ramify::agent
