#include "launcher/step/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"

namespace ramify::step {
namespace {

void add_own_lines(OutputWriter& writer, std::string_view text) {
  const overlay::OutputFragment lines{LineMerger::own_messages,
                                      overlay::OutputFragment::Form::lines};
  writer.add({lines.encode(text)}, 0);
}

}  // namespace

Console::Console(EventLoop& loop, const spec::OutputStyle& style,
                 const LineMerger::OriginOf& origin_of, const OutputWriter::Events& events)
    : errors_mark_(style.errors_label == style.output_label ? 0 : LineMerger::errors_mark) {
  const auto writer_for = [&](int fd, std::string_view stream) {
    const auto found = std::ranges::find_if(
        writers_, [&](const OutputWriter& other) { return is_same_file(other.fd(), fd); });
    return found != writers_.end()
               ? &*found
               : &writers_.emplace_back(loop, fd, stream, LineMerger(style, origin_of), events);
  };
  output_ = writer_for(style.output_fd, "standard output");
  errors_ = writer_for(style.errors_fd, "standard error");
  messages_ = writer_for(STDERR_FILENO, "standard error");
}

void Console::add(tree::net::Stream stream, tree::net::CreditedMessage fragment) {
  stream == tree::net::Stream::output ? output_->add(std::move(fragment), 0)
                                      : errors_->add(std::move(fragment), errors_mark_);
}

void Console::end(tree::net::Stream stream) {
  ended_.insert(stream);
  if (output_ != errors_ || streams_ended())
    (stream == tree::net::Stream::output ? output_ : errors_)->finish();
}

void Console::reopen() {
  ended_.clear();
  for (OutputWriter& writer : writers_) writer.reopen();
}

void Console::print(std::string_view message) {
  add_own_lines(*messages_, format_message(message));
}

void Console::print_to_output(std::string_view line) {
  add_own_lines(*output_, fmt::format("{}\n", line));
}

bool Console::is_terminal() { return isatty(STDERR_FILENO) && getenv_or("TERM", "") != "dumb"; }

void Console::show_progress(std::string_view line) {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (line.empty() || (foreground >= 0 && foreground != getpgrp())) {
    messages_->show_status("");
    return;
  }
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const std::size_t width = size.ws_col > 0 ? size.ws_col : 80;
  messages_->show_status(fmt::format("ramify: {}", line).substr(0, width - 1));
}

}  // namespace ramify::step
