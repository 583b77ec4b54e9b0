#pragma once

#include <deque>
#include <list>
#include <map>

#include "base/event_loop.h"
#include "launcher/agent/line_splitter.h"
#include "launcher/agent/reporter.h"

namespace ramify::agent {

// Reads the standard output, or the standard error, of this host's ranks while there is credit.
class RankOutput {
 public:
  RankOutput(EventLoop& loop, const Reporter& reporter, tree::net::Stream stream);

  // Takes the reading end of a pipe, or the master of a pty.
  void add_source(Fd reader, const LineSplitter& splitter);
  // Adds lines that a rank has sent through PMIx instead of its pipe.
  void inject(Rank rank, std::string_view text);
  // A process that a rank left behind may hold a pipe open. It gets a moment to finish writing.
  void on_ranks_ended();
  // The user has been told of processes that survived SIGKILL, so their open pipes need no warning.
  void expect_truncation() { warns_of_truncation_ = false; }
  // The last bytes that a rank has written. This reads its pipe even if there is no credit.
  std::string_view tail(Rank rank);

 private:
  struct Source {
    FdWatcher pipe;
    LineSplitter splitter;
    Timer timer;
    bool is_pty;
    bool stalled = false;
    std::size_t read_after_linger = 0;
  };
  using Sources = std::list<Source>;
  enum class Stage { running, lingering, closing };

  void read_or_queue(Sources::iterator source);
  void read(Sources::iterator source);
  ReadResult read_block(const Source& source);
  void feed(Source& source, std::string_view data);
  void close(Sources::iterator source);
  void resume();

  EventLoop& loop_;
  const Reporter& reporter_;
  const overlay::SubtreeState ended_;
  Timer resume_timer_;
  Timer linger_;
  tree::net::CreditWindow window_;
  LineSplitter::Emit emit_;
  Sources sources_;
  std::deque<Sources::iterator> stalled_;
  std::map<Rank, std::string> tail_;
  std::string joined_reads_;
  std::size_t injected_without_credit_ = 0;
  bool warns_of_truncation_ = true;
  Stage stage_ = Stage::running;
};

}  // namespace ramify::agent
