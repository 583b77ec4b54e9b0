#include "launcher/cmd/doctor/hello.h"

#include <cstdlib>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "launcher/overlay/launch_method.h"

namespace ramify::cmd::doctor {
namespace {

constexpr std::string_view hello_source =
#include "launcher/cmd/doctor/hello_source.inc"
    ;
constexpr std::chrono::minutes compile_timeout{2};

// The home directory comes before /tmp, since other hosts are more likely to share it.
Result<std::filesystem::path> make_hello_directory(const spec::InvocationContext& caller) {
  const auto variable = [&](std::string_view name) {
    return std::filesystem::path(find_variable(caller.environment, name).value_or(""));
  };
  for (const std::filesystem::path& parent :
       {variable("XDG_CACHE_HOME"), variable("HOME") / ".cache", variable("TMPDIR"), {"/tmp"}}) {
    std::string path = parent / "ramify-doctor.XXXXXX";
    if (parent.is_absolute() && mkdtemp(path.data())) return path;
  }
  return fail("none of ~/.cache, $TMPDIR and /tmp has room for a hello");
}

// Picks the line to quote. A compiler's first error is usually the cause of the rest.
std::string first_error_in(const CapturedRun& result) {
  if (result.was_killed) return "it hung";
  if (result.start_error) return errno_text(result.start_error);
  for (const std::string_view line : words(result.output, "\n")) {
    if (const std::size_t at = line.find("error: "); at != npos) return quote(line.substr(at));
  }
  const std::string tail = overlay::tail_lines(result.output);
  return tail.empty() ? fmt::format("it exited with status {}", result.status) : tail;
}

}  // namespace

Hello::~Hello() {
  std::error_code ignored;
  if (!directory_.empty() && !is_kept_) std::filesystem::remove_all(directory_, ignored);
}

Status Hello::build(Command compiler, const spec::InvocationContext& caller, ProcessPool& pool) {
  const auto directory = make_hello_directory(caller);
  if (!directory) return fail(directory.error());
  directory_ = *directory;
  const std::string source = path() + ".c";
  if (const Status written = replace_file(source, hello_source, 0644); !written)
    return fail("{} cannot be written: {}", quote(source), written.error().message);

  compiler.insert(compiler.end(), {source, "-o", path()});
  CapturedRun result;
  const ProcessPool::Task task{.command = compiler,
                               .timeout = [] { return compile_timeout; },
                               .on_end = [&](const CapturedRun& captured) { result = captured; }};
  pool.run({&task, 1});
  if (result.status == 0 && std::filesystem::exists(path())) return {};
  return fail("{} built no hello: {}", quote(compiler.front()), first_error_in(result));
}

}  // namespace ramify::cmd::doctor
