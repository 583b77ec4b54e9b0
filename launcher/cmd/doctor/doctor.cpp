#include "launcher/cmd/doctor/doctor.h"

#include <cstdlib>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/step_result.h"
#include "launcher/cmd/doctor/adaptive_timeout.h"
#include "launcher/cmd/doctor/process_pool.h"
#include "launcher/cmd/parser.h"
#include "launcher/overlay/launch_method.h"

namespace ramify::cmd::doctor {
namespace {

using std::filesystem::path;

constexpr int found_problems = 1;
constexpr int mpi_is_unchecked = 2;

constexpr std::string_view hello_source =
#include "launcher/cmd/doctor/hello_source.inc"
    ;
constexpr std::chrono::minutes compile_timeout{2};

// A temporary directory for the hello. The home directory comes before /tmp, since other hosts are
// more likely to share it.
struct HelloDirectory {
  HelloDirectory() {
    const std::string cache = path(getenv_or("HOME")) / ".cache";
    for (const std::string& parent :
         {getenv_or("XDG_CACHE_HOME"), cache, getenv_or("TMPDIR"), std::string("/tmp")}) {
      name = path(parent) / "ramify-doctor.XXXXXX";
      if (parent.starts_with('/') && mkdtemp(name.data())) return;
    }
    name.clear();
  }
  HelloDirectory(const HelloDirectory&) = delete;
  ~HelloDirectory() {
    std::error_code ignored;
    if (!name.empty()) std::filesystem::remove_all(name, ignored);
  }

  std::string name;  // Empty if none could be made, or if it is to be kept.
};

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

// Builds mpi-tests/hello.c, and returns the program's path.
Result<std::string> build_hello(const path& directory, Command compiler, ProcessPool& pool) {
  if (directory.empty()) return fail("none of ~/.cache, $TMPDIR and /tmp has room for a hello");
  std::string program = directory / "hello";
  const std::string source = program + ".c";
  if (const Status written = replace_file(source, hello_source, 0644); !written)
    return fail("{} cannot be written: {}", quote(source), written.error().message);

  compiler.insert(compiler.end(), {source, "-o", program});
  CapturedRun result;
  const ProcessPool::Task task{.command = compiler,
                               .timeout = [] { return compile_timeout; },
                               .on_end = [&](const CapturedRun& captured) { result = captured; }};
  pool.run({&task, 1}, "building an MPI hello");
  if (result.status == 0 && std::filesystem::exists(program)) return program;
  return fail("{} built no hello: {}", quote(compiler.front()), first_error_in(result));
}

// Makes each test run as a separate 'ramify run', just as the user would.
class SubprocessRunner final : public TestRunner {
 public:
  SubprocessRunner(const CommandBuilder& commands, ProcessPool& pool)
      : commands_(commands), pool_(pool) {}

  std::vector<TestResult> run(std::span<const TestRun> tests, AdaptiveTimeout& timeouts) override {
    if (tests.empty()) return {};
    const Command options{"--label", "--grace=1s",
                          "--start-timeout=" + format_duration(timeouts.login_timeout()),
                          fmt::format("--events=/dev/fd/{}", os::extra_descriptor)};
    std::vector<TestResult> results(tests.size());
    std::vector<ProcessPool::Task> tasks;
    for (std::size_t i = 0; i < tests.size(); ++i) {
      const auto on_end = [&, i](const CapturedRun& captured) {
        results[i] = parse_result(captured);
        const Command timeout{"--timeout", format_duration(captured.deadline)};
        results[i].command = commands_.line(tests[i], captured.was_killed ? timeout : Command());
        if (results[i].passed()) timeouts.learn(tests[i], captured.took);
      };
      tasks.push_back({commands_.command(tests[i], options), commands_.input(tests[i]),
                       [&, i] { return timeouts.allowed(tests[i]); }, on_end, tests[i].hosts()});
    }
    const TestRun& largest = *std::ranges::max_element(tests, {}, &TestRun::ranks);
    const auto activity =
        largest.is_timed ? "timing the start-up" : info_of(largest.layer).activity;
    const char* where = largest.host_ranks.size() > 1 ? "across hosts" : "on each host";
    pool_.run(tasks, fmt::format(fmt::runtime(activity), where),
              largest.ranks() > 1 ? ", with " + count_of(largest.ranks(), "rank") : "");
    return results;
  }

  std::string command_for(const TestRun& test) const override { return commands_.line(test); }

 private:
  const CommandBuilder& commands_;
  ProcessPool& pool_;
};

int status_for(const Report& report) {
  if (report.interrupted_by) return status::killed_by(*report.interrupted_by);
  if (!report.problems.empty()) return found_problems;
  return report.why_no_mpi ? mpi_is_unchecked : 0;
}

}  // namespace

int run_doctor(DoctorConfig config, const Command& program, const Command& compiler, bool as_json,
               const spec::InvocationContext& caller) {
  CommandBuilder commands{.executable = caller.executable,
                          .directory = caller.directory,
                          .program = program,
                          .program_is_hello = program.empty(),
                          .hosts_are_virtual = config.hosts_are_virtual};
  for (const Target& target : config.targets) {
    if (target.configured) commands.addresses[target.name] = target.configured->address;
    if (target.ssh_port != 0) commands.ssh_ports[target.name] = target.ssh_port;
  }
  ProcessPool pool(caller);
  SubprocessRunner runner(commands, pool);
  std::optional<HelloDirectory> directory;
  Report report;
  try {
    if (!program.empty()) {
      config.program = program.front();
    } else if (const auto hello = build_hello(directory.emplace().name, compiler, pool)) {
      commands.program = {*hello};
    } else {
      config.why_no_mpi = hello.error().message +
                          ". Name your MPI's compiler with --mpicc, or a program with --program";
    }
    report = run_checks(config, runner);
  } catch (const Interruption& interruption) {  // While the hello was being built.
    report.interrupted_by = interruption.signal;
  }
  // The hello is kept if a command in the report runs it.
  if (directory && std::ranges::count(report.problems, Layer::mpi, &Problem::layer) > 0)
    directory->name.clear();
  directory.reset();  // A signal may end this process below, and no destructor would run.

  const int printed = print(as_json ? format_json(report) : format_report(report));
  pool.die_if_interrupted();
  return printed != 0 ? printed : status_for(report);
}

}  // namespace ramify::cmd::doctor
