#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "launcher/cmd/slurm/job_request.h"
#include "launcher/cmd/slurm/srun_options.h"

namespace ramify::cmd::slurm {

Streams::Streams(JobOptions& options, const spec::PatternFields& fields, std::uint32_t tasks,
                 spec::StepSpec& request, proto::WrapperOptions& service)
    : options_(options), fields_(fields), tasks_(tasks) {
  if (options.has("label"))
    label_ = spec::Label{.width = static_cast<std::uint32_t>(std::to_string(tasks - 1).size())};
  request.style = {.output_label = label_,
                   .errors_label = label_,
                   .separates_lines = false,
                   .ends_last_line = label_.has_value()};
  if (options.has("pty") && isatty(STDIN_FILENO)) {
    take_terminal(request, service);
    return;
  }
  service.set_unbuffers(options.has("unbuffered"));
  route_input(request, service);

  const bool errors_follow =
      !options.has("error") && options.has("output") && lowercase(*options.text("output")) != "all";
  if (errors_follow) options.set("error", *options.text("output"));
  proto::WrapperOptions::Stream output;
  proto::WrapperOptions::Stream errors;
  request.style.output_fd = route("output", STDOUT_FILENO, output);
  request.style.errors_fd = route("error", STDERR_FILENO, errors);
  if (output.ByteSizeLong() + errors.ByteSizeLong() == 0) return;
  *service.mutable_output() = std::move(output);
  *service.mutable_errors() = std::move(errors);
  service.set_appends(appends(options));
}

Streams::~Streams() {
  if (terminal_) tcsetattr(STDIN_FILENO, TCSADRAIN, &*terminal_);
}

// A backslash anywhere turns the fields off.
std::string Streams::pattern_of(JobOption option) const {
  std::string text = *options_.text(option);
  return std::erase(text, '\\') > 0 ? spec::escape_pattern(text)
                                    : spec::expand_some_fields(text, fields_);
}

void Streams::route_input(spec::StepSpec& request, proto::WrapperOptions& service) {
  const std::string word = lowercase(options_.text("input").value_or("all"));
  request.input =
      word == "none" ? spec::StepSpec::Input::no_rank : spec::StepSpec::Input::all_ranks;
  if (word == "all" || word == "none") return;
  if (const auto task = parse_number<std::uint32_t>(word); task && *task < tasks_) {
    request.input = spec::StepSpec::Input::one_rank;
    request.input_rank = Rank{*task};
  } else if (const std::string pattern = pattern_of("input"); spec::differs_by_rank(pattern)) {
    request.input = spec::StepSpec::Input::no_rank;
    service.set_input(pattern);
  } else if (const Fd file(open(spec::expand_pattern(pattern, {}).c_str(), O_RDONLY | O_CLOEXEC));
             file) {
    dup2(file.get(), STDIN_FILENO);
  } else {
    options_.refuse("input", fmt::format("cannot read {}: {}",
                                         quote(spec::expand_pattern(pattern, {})), errno_text()));
  }
}

int Streams::route(JobOption option, int fd, proto::WrapperOptions::Stream& stream) {
  const std::string word = lowercase(options_.text(option).value_or("all"));
  if (word == "all" || word == "-") return fd;
  if (const auto task = parse_number<std::uint32_t>(word); task && *task < tasks_) {
    stream.set_only_rank(*task);
    return fd;
  }
  const std::string pattern = word == "none" ? "/dev/null" : pattern_of(option);
  if (spec::differs_by_rank(pattern)) {
    stream.set_file(pattern);
    if (label_) {
      stream.set_label_after(label_->after);
      stream.set_label_width(label_->width);
    }
    return fd;
  }
  const std::string path = spec::expand_pattern(pattern, {});
  const OpenMode old = appends(options_) ? OpenMode::append : OpenMode::truncate;
  if (!files_.emplace_back(open_output(path, old)))
    options_.refuse(option, fmt::format("cannot write {}: {}", quote(path), errno_text()));
  return files_.back().get();
}

void Streams::take_terminal(spec::StepSpec& request, proto::WrapperOptions& service) {
  winsize size{};
  ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
  service.set_rows(size.ws_row > 0 ? size.ws_row : 24);
  service.set_columns(size.ws_col > 0 ? size.ws_col : 80);
  service.mutable_output()->set_only_rank(0);
  service.mutable_errors()->set_only_rank(0);
  request.style = {.separates_lines = false};

  // The task's terminal does the editing, and turns Ctrl-C into a signal. Output keeps its
  // processing, so that Ramify's own lines still begin at the margin.
  tcgetattr(STDIN_FILENO, &terminal_.emplace());
  termios raw = *terminal_;
  cfmakeraw(&raw);
  raw.c_oflag = terminal_->c_oflag;
  tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

}  // namespace ramify::cmd::slurm
