#include "launcher/farm/printer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "base/file.h"
#include "base/text.h"

namespace ramify::farm {

bool streams_are_one_file() { return is_same_file(STDOUT_FILENO, STDERR_FILENO); }

struct Printer::Streams {
  void write(const std::vector<Entry>& entries, const std::string& progress) {
    for (const Entry& entry : entries) write(entry);
    flush_records();
    if (progress == shown_progress) return;
    erase_progress();
    if (progress.empty() || is_mid_line) return;
    write_all(STDERR_FILENO, progress + '\r');
    shown_progress = progress;
  }

  void write(const Entry& entry) {
    if (entry.output.size() + entry.errors.size() + entry.message.size() > 0) {
      flush_records();  // The reader may block what follows.
      erase_progress();
    }
    copy(entry.output, STDOUT_FILENO, "standard output");
    copy(entry.errors, STDERR_FILENO, "standard error");
    if (!entry.message.empty()) {
      const char* newline = std::exchange(is_mid_line, false) ? "\n" : "";
      write_all(STDERR_FILENO, newline + format_message(entry.message));
    }
    if (!failure) records += entry.record;
  }

  void copy(const Spool& spool, int fd, std::string_view name) {
    if (failure || spool.size() == 0) return;
    if (const int error = spool.copy_to(fd)) failure = write_failure(name, error);
    if (fd == STDERR_FILENO || are_one_file) is_mid_line = !spool.ends_line();
  }

  void flush_records() {
    if (records.empty()) return;
    if (const int error = write_all(log->get(), std::exchange(records, {}))) {
      failure = to_result(
          {fmt::format("cannot write the log {}: {}", quote(log_path), errno_text(error))});
    }
  }

  void erase_progress() {
    if (!std::exchange(shown_progress, {}).empty()) write_all(STDERR_FILENO, "\x1b[K");
  }

  std::shared_ptr<Fd> log;
  std::string log_path;
  bool are_one_file = streams_are_one_file();
  bool is_mid_line = false;  // On standard error.
  std::string shown_progress;
  std::string records;
  std::optional<StepResult> failure;
};

Printer::Printer(EventLoop& loop, const TaskLog* log, Events events)
    : events_(std::move(events)), streams_(std::make_shared<Streams>()), worker_(loop) {
  if (!log) return;
  streams_->log = log->file();
  streams_->log_path = log->path();
}

void Printer::add(Entry entry) {
  const std::uint64_t bytes =
      entry.output.size() + entry.errors.size() + entry.message.size() + entry.record.size();
  if (bytes == 0) return;
  waiting_bytes_ += sizeof entry + bytes;
  waiting_.push_back(std::move(entry));
  write_waiting();
}

bool Printer::is_behind() const {
  constexpr std::uint64_t max_waiting_bytes = std::uint64_t{512} * 1024;
  return waiting_bytes_ > max_waiting_bytes;
}

void Printer::show_progress(std::string_view line) {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const std::size_t width = size.ws_col > 0 ? size.ws_col : 80;
  const bool is_shown = !line.empty() && (foreground < 0 || foreground == getpgrp());
  progress_ = is_shown ? fmt::format("ramify: {}", line).substr(0, width - 1) : "";
  progress_has_changed_ = true;
  write_waiting();
}

void Printer::write_waiting() {
  if (is_writing_ || (waiting_.empty() && !progress_has_changed_)) return;
  is_writing_ = true;
  progress_has_changed_ = false;
  waiting_bytes_ = 0;
  const auto entries = std::make_shared<std::vector<Entry>>(std::exchange(waiting_, {}));
  worker_.run([this, streams = streams_, entries, progress = progress_] {
    streams->write(std::exchange(*entries, {}), progress);
    return [this, failure = streams->failure] {
      is_writing_ = false;
      if (failure && !std::exchange(has_failed_, true)) events_.on_failed(*failure);
      write_waiting();
      events_.on_written();
    };
  });
}

}  // namespace ramify::farm
