#include "launcher/cmd/timeline/timeline_command.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <filesystem>

#include "base/fd.h"
#include "base/text.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/timeline/model.h"
#include "launcher/eventlog/reader.h"

namespace ramify::cmd::timeline {
namespace {

Result<eventlog::ParsedEvents> read_events(const Fd& file, const std::string& path) {
  eventlog::Reader reader(path == "-" ? "standard input" : path);
  for (;;) {
    pollfd input{.fd = file.get(), .events = POLLIN};
    poll(&input, 1, -1);  // Standard input may be non-blocking.
    const ReadResult block = read_some(file.get());
    if (block.error) {
      return fail("cannot read {}: {}. Give the file that 'ramify run --events' wrote", quote(path),
                  errno_text(block.error));
    }
    if (block.ended) return std::move(reader).finish();
    if (const Status fed = reader.feed(block.data); !fed) return fail(fed.error());
  }
}

Status save_drawing(const std::string& path, std::string_view svg, const Fd& events) {
  std::error_code absent;
  if (std::filesystem::equivalent(fmt::format("/proc/self/fd/{}", events.get()), path, absent))
    return fail("--svg: {} holds the events. Give the drawing another name", quote(path));
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  int error = file ? write_all(file.get(), svg) : errno;
  if (!error && close(file.release()) < 0) error = errno;  // NFS reports a full disk only now.
  if (!error) return {};
  return fail("--svg: cannot write {}: {}. Choose another place", quote(path), errno_text(error));
}

}  // namespace

int timeline_command(Words arguments) {
  std::optional<std::string> svg;
  Parser parser("ramify timeline", "Draw where the time of a launch went.", "FILE",
                "FILE was written by 'ramify run --events FILE', and '-' is standard input.\n"
                "See 'man ramify-timeline'.");
  parser.option("--svg", "OUT", read_text(svg), "Also draw it as SVG; '-' prints the SVG alone");
  return parser.run(arguments, [&](Words paths) -> Result<int> {
    if (paths.size() != 1)
      return fail("timeline takes one file, written by 'ramify run --events FILE'");
    const std::string& path = paths.front();
    const Fd file =
        path == "-" ? duplicate(STDIN_FILENO) : Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) {
      return fail("cannot read {}: {}. Record a step with 'ramify run --events FILE'", quote(path),
                  errno_text());
    }
    const auto model = read_events(file, path).map(make_model);
    if (!model) return fail(model.error());
    if (svg == "-") return print(draw_svg(*model));
    const Status saved = svg ? save_drawing(*svg, draw_svg(*model), file) : Status();
    return saved.map([&] { return print(draw_text(*model)); });
  });
}

}  // namespace ramify::cmd::timeline
