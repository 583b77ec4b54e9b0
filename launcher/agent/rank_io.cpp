#include "launcher/agent/rank_io.h"

#include <utility>

namespace ramify::agent {

RankIo::RankIo(EventLoop& loop, const HostPlan& plan, const Reporter& reporter)
    : loop_(loop),
      plan_(plan),
      reporter_(reporter),
      unbuffers_(plan.options().unbuffers()),
      window_size_(plan.options().terminal()),
      output_(loop, reporter, tree::net::Stream::output),
      errors_(loop, reporter, tree::net::Stream::errors) {
  for (const Rank rank : plan.world.local_ranks) {
    if (plan.reads_input(rank)) readers_.try_emplace(rank);
  }
}

Status RankIo::prepare() {
  if (!plan_.has_terminal(plan_.world.local_ranks.front())) return {};
  return os::open_pty().map([this](os::Pty pty) {
    terminal_ = std::move(pty);
    resize_terminal(window_size_);
  });
}

std::array<Fd, 3> RankIo::open_streams(Rank rank) {
  if (plan_.has_terminal(rank)) return attach_terminal(rank);
  if (plan_.has_terminal()) return {open_null(), open_null(), open_null()};

  Pipe input = readers_.contains(rank) ? make_pipe() : Pipe{open_null()};
  if (input.writer) start_input(rank, std::move(input.writer));
  Pipe output = open_output();
  Pipe errors = make_pipe();
  const bool is_alone = plan_.world.size() == 1 && !plan_.world.parent;
  const LineSplitter splitter(plan_.world.in_step(rank), is_alone);
  output_.add_source(std::move(output.reader), splitter);
  errors_.add_source(std::move(errors.reader), splitter);
  return {std::move(input.reader), std::move(output.writer), std::move(errors.writer)};
}

std::array<Fd, 3> RankIo::attach_terminal(Rank rank) {
  const int master = terminal_.master.get();
  if (readers_.contains(rank)) start_input(rank, duplicate(master));
  output_.add_source(duplicate(master), LineSplitter(rank, /*only_rank=*/true));
  const Fd slave = std::move(terminal_.slave);
  return {duplicate(slave.get()), duplicate(slave.get()), duplicate(slave.get())};
}

void RankIo::resize_terminal(const proto::WindowSize& size) {
  if (terminal_.master) os::set_window_size(terminal_.master, size.rows(), size.columns());
  window_size_ = size;
}

Pipe RankIo::open_output() {
  if (!unbuffers_) return make_pipe();
  Result<Pipe> pty = os::open_raw_pty();
  if (pty) return std::move(*pty);
  unbuffers_ = false;
  reporter_.warn(std::nullopt,
                 fmt::format("some ranks write to a pipe, and lose their buffered output if they "
                             "crash: {}",
                             pty.error().message));
  return make_pipe();
}

void RankIo::start_input(Rank rank, Fd writer) {
  readers_.at(rank).pipe.emplace(loop_, std::move(writer));
  write_input(rank);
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
