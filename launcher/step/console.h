#pragma once

#include <list>
#include <set>

#include "base/step_result.h"
#include "launcher/step/output_writer.h"
#include "tree/net/mux.h"

namespace ramify::step {

// The launcher's standard output and standard error, which carry the ranks' output and Ramify's own
// messages.
class Console {
 public:
  Console(EventLoop& loop, const spec::OutputStyle& style, const LineMerger::OriginOf& origin_of,
          const OutputWriter::Events& events);

  void add(tree::net::Stream stream, tree::net::CreditedMessage fragment);
  // No rank will write to this stream any more.
  void end(tree::net::Stream stream);
  // The ranks of another attempt will write to both streams.
  void reopen();
  void print(std::string_view message);
  // Writes a line that the user asked for among the ranks' output.
  void print_to_output(std::string_view line);

  // Whether standard error is a terminal that can redraw a line.
  static bool is_terminal();
  void show_progress(std::string_view line);

  bool errors_ended() const { return errors_->is_finished(); }
  bool messages_written() const { return messages_->all_written(); }
  bool is_idle() const { return std::ranges::all_of(writers_, &OutputWriter::all_written); }
  bool streams_ended() const { return ended_.size() == 2; }

 private:
  // Streams that go to one file must share the merger that keeps lines whole.
  std::list<OutputWriter> writers_;
  OutputWriter* output_;
  OutputWriter* errors_;
  OutputWriter* messages_;
  std::uint32_t errors_mark_;
  std::set<tree::net::Stream> ended_;
};

}  // namespace ramify::step
