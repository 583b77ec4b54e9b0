#include "launcher/agent/rank_spawner.h"

#include <unistd.h>

#include <csignal>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/debug_log.h"
#include "base/os/executable.h"
#include "base/text.h"
#include "launcher/spec/plan.h"

namespace ramify::agent {
namespace {

Status write_step_file(const std::string& path, std::string_view contents) {
  const Fd file = open_output(path, OpenMode::truncate);
  if (const int error = file ? write_all(file.get(), contents) : errno)
    return fail("cannot write {}: {}. Make room there", path, errno_text(error));
  return {};
}

}  // namespace

RankSpawner::RankSpawner(const HostPlan& plan, const Reporter& reporter, PmiHost& pmi, RankIo& io)
    : plan_(plan),
      reporter_(reporter),
      pmi_(pmi),
      io_(io),
      attributes_(spec::decode(plan.launch.attributes())) {}

Status RankSpawner::prepare(const std::filesystem::path& directory, std::size_t children) {
  if (!attributes_.cpus.empty()) set_affinity(attributes_.cpus);
  if (Status bound = bindings_.emplace().compute(plan_, reporter_); !bound) return bound;
  const pmi::LocalWorld& world = plan_.world;
  host_ = {.directory = directory,
           .hostfile = directory / "hosts",
           .fabric_key = fabric_key_of(world),
           .oversubscribed = plan_.oversubscribes(current_cpus().size()),
           .pinned = !pinned_cpus().empty(),
           .survives = plan_.options().survives(),
           .signals_deaths = plan_.options().signals_deaths(),
           .copies = std::move(host_.copies)};

  // libpmix stops accepting clients, in silence, when descriptors run out.
  const std::size_t needed = plan_.descriptors_needed(children) + bindings_->descriptors();
  const rlim_t limit = os::raise_descriptor_limit();
  if (needed > limit) {
    return fail(
        "it takes {} descriptors to run {}, but the hard limit is {}. Raise 'ulimit -Hn' there",
        needed, count_of(world.local_ranks.size(), "rank"), limit);
  }

  std::string hosts;
  for (std::size_t i = 0; const auto count : world.layout.counts())
    hosts += fmt::format("{} slots={}\n", world.host_names[i++], count);
  Status ready = write_step_file(host_.hostfile, hosts);
  for (const Rank rank : world.local_ranks) {
    const std::uint32_t program = world.program_of(rank);
    if (ready && !commands_.contains(program)) ready = prepare_command(program);
  }
  return ready.and_then([&] { return pmi_.prepare(); }).and_then([&] {
    return pmi_.start_pmix(host_, *bindings_, limit - needed);
  });
}

// The rank wrapper, if the program needs it, reads its options from a file. It is the agent's own
// executable, even if another version has been installed since.
Status RankSpawner::prepare_command(std::uint32_t program) {
  const proto::LaunchPlan::Program& planned = plan_.launch.programs(static_cast<int>(program));
  std::vector<std::string>& command = commands_[program];
  command.assign(planned.command().begin(), planned.command().end());
  if (!planned.options().has_wrapper()) return {};
  const std::string path = fmt::format("{}/wrapper-{}", host_.directory, program);
  command.insert(command.begin(), {"/proc/self/exe", "rank-wrapper", path});
  return write_step_file(path, planned.options().wrapper().SerializeAsString());
}

std::vector<std::string> RankSpawner::command_of(Rank rank) const {
  const proto::LaunchPlan::Program& program = plan_.program_of(rank);
  std::vector<std::string> command = commands_.at(plan_.world.program_of(rank));
  std::string& executable = *(command.end() - program.command_size());
  const std::filesystem::path copies = host_.copies.folder;
  if (const std::string& name = program.options().copied_executable(); !name.empty()) {
    executable = copies / name;
  } else if (plan_.world.parent) {  // Programs often spawn their own argv[0].
    executable = cache::WorkFolder::relocate(executable, copies);
  }
  // A wrapper stays on the host, where its libraries and the rank's files are.
  if (container_ && program.options().has_wrapper()) {
    std::vector<std::string> paths;
    for (const Fd& file : container_->namespaces.files)
      paths.push_back(os::path_of(file.get(), getpid()));
    command.insert(command.begin() + 2, {"--join", join(paths, ":")});
  }
  return command;
}

std::string RankSpawner::directory_of(const proto::LaunchPlan::Program& program) const {
  if (program.options().starts_among_copies() && !host_.copies.folder.empty())
    return host_.copies.folder;
  return program.options().starts_in_step_directory() ? host_.directory : program.directory();
}

// MPI gives a spawned rank its parent's directory, which may be another host's folder of copies.
std::optional<std::string> RankSpawner::fallback_for(
    const proto::LaunchPlan::Program& program) const {
  if (plan_.world.parent && !host_.copies.folder.empty()) return host_.copies.folder;
  if (container_) return program.options().has_wrapper() ? std::optional("/tmp") : std::nullopt;
  const std::string& fallback = program.options().fallback_directory();
  if (fallback.empty()) return std::nullopt;
  return fallback == "~" ? getenv_or("HOME", "/") : fallback;
}

std::optional<pid_t> RankSpawner::spawn(Rank rank, os::CgroupFds cgroup, os::SpawnBatch& batch) {
  const proto::LaunchPlan::Program& program = plan_.program_of(rank);
  const std::vector<std::string> command = command_of(rank);
  std::string directory = directory_of(program);
  const auto& binding = bindings_->of(plan_.world.local_rank_of(rank));
  auto [variables, pmi_socket] = pmi_.admit(rank);
  std::ranges::copy(binding.gpus.variables, std::back_inserter(variables));
  if (master_port_ != 0 && !plan_.variables_of(rank)("MASTER_PORT"))
    variables.push_back(fmt::format("MASTER_PORT={}", master_port_));
  std::vector<int> namespaces;
  if (container_) {
    const std::string& inside = container_->directories[plan_.world.program_of(rank)];
    variables.push_back("PWD=" + inside);
    if (!program.options().has_wrapper()) {
      directory = inside;
      namespaces = container_->namespaces.descriptors();
    }
  }
  RankEnvironment environment(plan_, host_, rank, std::move(variables),
                              container_ ? &*container_ : nullptr);
  const std::array<Fd, 3> streams = io_.open_streams(rank);

  // No heartbeat is sent during a spawn, so it must fail before the host counts as lost.
  const Duration timeout(plan_.launch.tree().link_timeout_ms() * 3 / 4);
  const auto start = [&] {
    return batch.spawn({.command = command,
                        .search_path = environment.search_path(),
                        .environment = environment.entries(),
                        .pid_digits = environment.pid_digits(),
                        .standard_streams = {streams[0].get(), streams[1].get(), streams[2].get()},
                        .extra = pmi_socket.get(),
                        .directory = directory.c_str(),
                        .attributes = attributes_,
                        .isolation = plan_.has_terminal(rank)
                                         ? os::SpawnRequest::Isolation::terminal
                                         : os::SpawnRequest::Isolation::group,
                        .parent_death_signal = SIGKILL,
                        .ptracer = getpid(),
                        .starts_stopped = plan_.launch.holds_ranks(),
                        .cgroup = cgroup,
                        .namespaces = namespaces,
                        .before_exec = [&binding] { apply_binding(binding); },
                        .timeout = timeout});
  };
  auto pid = start();
  const auto lacks_directory = [&] {
    return !pid && pid.error().stage == os::SpawnFailure::Stage::directory;
  };
  if (const auto fallback = lacks_directory() ? fallback_for(program) : std::nullopt) {
    if (fallback == "/tmp") {
      reporter_.warn(std::nullopt,
                     fmt::format("cannot enter the directory {}: {}. Going to /tmp instead",
                                 quote(directory), errno_text(pid.error().error)));
    }
    directory = *fallback;
    pid = start();
  }
  if (pid) {
    os::debug("started rank {} as process {}", number(plan_.world.in_step(rank)), *pid);
    reporter_.note_start(plan_.world.in_step(rank), *pid);
    pmi_.pmix().on_rank_start(rank, *pid);
    return *pid;
  }
  report_failure(rank, pid.error(), lacks_directory() ? directory : command.front());
  return std::nullopt;
}

void RankSpawner::report_failure(Rank rank, os::SpawnFailure cause,
                                 const std::string& subject) const {
  proto::Failure failure;
  failure.mutable_not_started()->set_stage(number(cause.stage));
  failure.mutable_not_started()->set_error(cause.error);
  failure.mutable_not_started()->set_subject(subject);
  if (container_ && cause.error == ENOENT) failure.set_advice(container::advice_if_absent);
  reporter_.fail(plan_.world.in_step(rank), std::move(failure));
}

}  // namespace ramify::agent
