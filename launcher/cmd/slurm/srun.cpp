#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/host_list.h"
#include "base/os/spawn.h"
#include "base/size.h"
#include "launcher/agent/wrapper/rank_wrapper.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/het_job.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/cmd/slurm/job_request.h"
#include "launcher/cmd/slurm/multi_prog.h"
#include "launcher/cmd/slurm/srun_in_slurm.h"
#include "launcher/cmd/slurm/tres.h"
#include "launcher/spec/failure.h"
#include "launcher/spec/node_variables.h"
#include "launcher/spec/slurm.h"
#include "tree/net/tcp.h"

namespace ramify::cmd::slurm {
namespace {

using resources::Provider;

constexpr std::string_view mpi_types =
    "MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix\nAll are offered to every task at once, with "
    "PMI-1.\n";

bool is_mpi_type(std::string_view type) {
  constexpr std::array others{"none", "pmi", "pmi1", "pmi2", "openmpi", "cray_shasta"};
  return type.starts_with("pmix") || std::ranges::count(others, type) > 0;
}

Result<Duration> parse_seconds(std::string_view text) {
  return text.empty() ? Duration() : parse_duration(text);
}

std::string launchers_address(const resources::HeldAllocation& venue) {
  const std::vector<std::string> addresses = tree::net::own_addresses();
  return addresses.empty() || venue.is_virtual ? "127.0.0.1" : addresses.front();
}

class Srun {
 public:
  explicit Srun(spec::InvocationContext caller) : caller_(std::move(caller)) {}
  int run(Words arguments);

 private:
  bool has_groups() const { return components_.front().group.has_value(); }
  JobOptions& options() { return components_.front().options; }
  std::string variable(std::string_view name) const {
    return std::string(find_variable(caller_.environment, name).value_or(""));
  }
  int status_from_variable(std::string_view name, int otherwise) const {
    return parse_number<int>(variable(name)).value_or(otherwise);
  }

  void find_owner();
  void read_multi_prog();
  void read_sizes();
  void read_options();
  resources::AllocationResult find_hosts();
  void lay_out(const resources::HeldAllocation& venue);
  void bind_groups(const resources::HeldAllocation& venue);
  void describe_groups(const resources::HeldAllocation& venue);
  void keep_typed_gpu_lists();
  void describe_step(const resources::HeldAllocation& venue, const spec::Placement& placement);
  spec::PatternFields pattern_fields(const resources::HeldAllocation& venue) const;
  Result<int> start(resources::HeldAllocation& venue);
  void run_here(JobOption option);

  spec::InvocationContext caller_;
  JobOwner owner_ = JobOwner::nobody;
  std::string real_srun_;  // Slurm's own, if it is to start the step.
  resources::AllocationRequest wish_;
  std::vector<Component> components_;
  std::optional<MultiProg> multi_prog_;
  bool are_disjoint_ = false;  // Each component has nodes of its own.
  Distribution distribution_;
  spec::StepSpec request_;
};

int Srun::run(Words arguments) {
  find_owner();
  components_ = read_components(arguments, owner_, caller_);
  if (options().text("mpi") == "list") return print(mpi_types);
  if (!options().error() && !options().has("help") && !options().has("version")) read_options();
  for (const Component& component : components_) {
    if (const auto status = component.options.exit_early()) return *status;
  }

  auto venue = find_hosts();
  if (!venue)
    return print_result({spec::status_of(venue.error(), request_.statuses), venue.error().message});
  const Result<int> status = start(*venue);
  return status ? *status : print_result({request_.statuses.own_failure, status.error().message});
}

// A script that unsets SLURM_JOB_ID wants a job of its own. Under 'ramify alloc' it was never set.
void Srun::find_owner() {
  if (variable("SLURM_JOB_ID").empty() && !variable("SLURM_JOB_NODELIST").empty())
    wish_.job_id = "";
  const Provider provider = resources::choose_provider(wish_, caller_);
  const bool is_in_slurm = spec::is_in_real_slurm(caller_.environment);
  if (provider == Provider::job) owner_ = JobOwner::ramify;
  if (provider == Provider::enclosing_job && is_in_slurm) owner_ = JobOwner::slurm;
}

void Srun::read_multi_prog() {
  JobOptions& first = options();
  const std::string& path = components_.front().command.front();
  const auto file =
      read_file(path, 64 * mebibyte)
          .map_error([&](const Error& error) {
            return Error{fmt::format("cannot read {}: {}", quote(path), error.message)};
          })
          .and_then([&](const std::string& text) { return MultiProg::parse(text, path); });
  file ? void(multi_prog_ = *file) : first.refuse("multi-prog", file.error().message);
  if (file && !first.has("ntasks") && !first.has("ntasks-per-node") && file->task_count() > 0)
    first.set("ntasks", std::to_string(file->task_count()));
  if (components_.size() > 1)
    first.refuse(
        "multi-prog",
        "it cannot be joined with ':' or several groups. Put all the programs in the file");
}

void Srun::read_sizes() {
  check_shared_options(components_);
  for (Component& component : components_) {
    if (real_srun_.empty()) {
      // It describes the site's job, and not one in a private queue within that.
      if (spec::is_in_real_slurm(caller_.environment))
        component.options.erase_inherited({"tres-bind"});
      refuse_other_tres(read_tres(component.options), component.options);
    } else {
      leave_resources_to_slurm(component, components_.size() == 1 || has_groups(), real_srun_,
                               caller_);
    }
    read_size(component, owner_, caller_);
  }
  if (has_groups()) {
    if (owner_ == JobOwner::nobody)
      options().refuse("het-group", "it is for a step within a heterogeneous job");
    wish_.step = join_groups(components_);
    return;
  }
  are_disjoint_ = names_nodes(components_);
  const auto merged = merge(components_, are_disjoint_);
  const bool gpus_differ = std::ranges::any_of(components_, [&](const Component& each) {
    return each.request.gpus_per_rank() != components_.front().request.gpus_per_rank();
  });
  if ((merged && !gpus_differ) || wish_.dry_run ||
      resources::choose_provider(wish_, caller_) != Provider::cluster) {
    merged ? void(wish_.step = *merged) : options().fail(merged.error().message);
    return;
  }
  // What cannot share one request gets a heterogeneous job.
  std::vector<sched::Request> requests;
  for (Component& component : components_) {
    component.group = static_cast<std::uint32_t>(requests.size());
    requests.push_back(for_job(component.request, component.options));
  }
  *wish_.submission.mutable_job()->mutable_request() = join_components(std::move(requests));
  wish_.job_is_sized = true;
  wish_.step = join_groups(components_);
}

void Srun::read_options() {
  JobOptions& first = options();
  if (components_.back().command.empty()) {
    first.fail("no program was named. Try 'srun -n 2 hostname', or --help");
    return;
  }
  // So scripts enter the job of 'salloc --no-shell'.
  if (owner_ == JobOwner::nobody && !first.has("jobid") && !variable("SLURM_JOB_ID").empty() &&
      variable("SLURM_JOB_NODELIST").empty() &&
      resources::choose_provider(wish_, caller_) == Provider::cluster)
    first.set("jobid", variable("SLURM_JOB_ID"), "SLURM_JOB_ID");
  if (first.has("jobid")) {
    wish_.job_id = first.text("jobid");
    if (first.text("jobid") != variable("SLURM_JOB_ID"))
      first.erase_inherited({"nodes", "ntasks", "ntasks-per-node"});
    if (owner_ == JobOwner::nobody) owner_ = JobOwner::ramify;
  }
  if (first.has("multi-prog")) read_multi_prog();
  wish_.submission = read_submission(first, caller_);
  wish_.dry_run = first.has("test-only");
  if (owner_ == JobOwner::slurm && !wish_.dry_run)
    real_srun_ = spec::find_slurm_command("srun", caller_.environment);
  read_sizes();

  if (!is_mpi_type(first.text("mpi").value_or("none")))
    first.refuse("mpi", "there is no such type. Leave it out, since all are offered");
  if (first.has("preset") && first.text("preset") != "torch")
    first.refuse("preset", "the only one is torch");
  if (first.text("distribution") == "plane" && !variable("SLURM_DIST_PLANESIZE").empty()) {
    first.set("distribution", "plane=" + variable("SLURM_DIST_PLANESIZE"));
  }
  distribution_ = first.read("distribution", Distribution::parse).value_or(Distribution());
  wish_.program = std::filesystem::path(components_.front().command.front()).filename();
  if (first.is_explicit("job-name") && owner_ != JobOwner::nobody)
    wish_.program = *first.text("job-name");
  if (wish_.submission.job().name().empty())
    wish_.submission.mutable_job()->set_name(wish_.program);
  wish_.submission.mutable_job()->mutable_metadata()->set_command(
      components_.front().command.front());
  wish_.overlaps = first.has("overlap") || !variable("RAMIFY_RANK").empty();
  if (const auto timeout = first.read("immediate", parse_seconds))
    wish_.busy_timeout = std::max<Duration>(*timeout, std::chrono::seconds(1));
  wish_.status_if_busy = status_from_variable("SLURM_EXIT_IMMEDIATE", status::own_failure);

  request_.searches_directory = true;
  request_.prepares_torch = first.has("preset");
  request_.withholds_pmi = first.is_explicit("mpi") && first.text("mpi") == "none";
  if (!real_srun_.empty() && leaves_pmi_to_slurm(first)) request_.withholds_pmi = true;
  request_.verbose = first.has("verbose");
  request_.binding = read_cpu_binding(first, wish_.step, distribution_);
  request_.exit_policy = {.others_run_on = first.text("kill-on-bad-exit").value_or("0") == "0",
                          .worst_status_counts = true};
  if (const auto timeout = first.read("wait", parse_seconds); timeout > Duration::zero())
    request_.exit_policy.after_first_exit = timeout;
  request_.statuses = {status_from_variable("SLURM_EXIT_ERROR", exit_status::failure),
                       status::killed_by(SIGTERM), status::killed_by(SIGKILL), true};
  propagate_limits(first, caller_.attributes);
  appends(first);
}

resources::AllocationResult Srun::find_hosts() {
  if (!real_srun_.empty()) {
    if (wish_.overlaps) options().set("overlap", "");
    return resources::acquire_slurm_step(real_srun_,
                                         calls_to_slurm(components_, wish_.step, caller_), caller_);
  }
  if (owner_ == JobOwner::slurm) wish_.job_id.reset();
  if (has_groups()) return resources::acquire(wish_, caller_);
  const Provider provider = resources::choose_provider(wish_, caller_);
  if (provider == Provider::this_machine) {
    // A script that was written for a cluster should run on a laptop, if only slowly.
    wish_.step.set_oversubscribe(true);
    wish_.step.clear_partition();
  }
  if (provider == Provider::cluster && options().has("overcommit")) {
    *wish_.submission.mutable_job()->mutable_request() = for_job(wish_.step, options());
    wish_.job_is_sized = true;
  }
  // Slurm gives each component its own nodes. Where there are too few, they share.
  if (components_.size() > 1 && !are_disjoint_ && provider != Provider::this_machine) {
    resources::AllocationRequest apart = wish_;
    apart.step = merge(components_, true).value_or(wish_.step);
    resources::AllocationResult venue = resources::acquire(apart, caller_);
    are_disjoint_ = venue.has_value();
    if (venue || venue.error().status != status::own_failure) return venue;
  }
  if (wish_.step.ByteSizeLong() == 0 && owner_ == JobOwner::nobody) wish_.step.set_min_nodes(1);
  return resources::acquire(wish_, caller_);
}

void Srun::lay_out(const resources::HeldAllocation& venue) {
  resources::fill(venue, request_);
  if (wish_.step.gpus_per_rank() > 0)
    request_.binding.set_gpus_per_rank(wish_.step.gpus_per_rank());
  const auto order = expand_hosts(wish_.step.required_hosts()).value_or(std::vector<std::string>());
  if (components_.size() == 1 || (!has_groups() && !are_disjoint_)) {
    request_.blocks = distribution_.visits(venue.nodes, wish_.step.cpus_per_rank(), order);
  } else {
    request_.blocks = has_groups() ? visit_groups(components_, venue, caller_)
                                   : visit_apart(components_, venue.nodes);
  }
  std::uint32_t tasks = 0;
  for (const Layout::Block& visit : request_.blocks) tasks += visit.width;
  read_gpu_binding(options(), *std::ranges::max(venue.nodes, {}, &spec::Node::slots).slots,
                   venue.gpus_per_host, request_.binding);

  for (const Component& component : components_) {
    request_.programs.push_back(
        {.command = component.command,
         .ranks = components_.size() == 1 ? tasks : tasks_of(component.request),
         .directory = component.options.has("chdir") ? component.options.text("chdir")
                                                     : options().text("chdir")});
    if (&component == &components_.front() || !component.options.is_explicit("export")) continue;
    request_.programs.back().variables = exported(component.options, {}, false);
  }
  if (has_groups() && components_.size() > 1) bind_groups(venue);
  if (!multi_prog_) return;
  auto programs = multi_prog_->programs(tasks, Words(components_.front().command).subspan(1));
  programs ? void(request_.programs = std::move(*programs))
           : options().fail(programs.error().message);
  for (spec::ProgramRequest& program : request_.programs)
    program.directory = options().text("chdir");
}

// Each group has nodes of its own, and divides them in its own way.
void Srun::bind_groups(const resources::HeldAllocation& venue) {
  auto visit = request_.blocks.begin();
  for (std::size_t i = 0; i < components_.size() && visit != request_.blocks.end(); ++i) {
    const sched::Request& own = components_[i].request;
    spec::ProgramRequest& program = request_.programs[i];
    if (request_.binding.cpus_per_rank() > 0) program.cpus_per_rank = own.cpus_per_rank();
    if (!options().has("gpu-bind"))
      program.gpus_per_rank = std::max(own.gpus_per_rank(), venue.nodes[visit->host].gpus_per_rank);
    for (std::uint32_t ranks = 0; ranks < own.ranks(); ++visit) ranks += visit->width;
  }
}

// To its tasks, a job has only the groups that their step runs in.
void Srun::describe_groups(const resources::HeldAllocation& venue) {
  std::vector<std::string> nodes;
  for (std::size_t i = 0; i < components_.size(); ++i) {
    const Component& component = components_[i];
    std::ranges::move(nodes_of_group(*component.group, venue, caller_), std::back_inserter(nodes));
    const std::string of_group =
        variable(fmt::format("SLURM_CPUS_PER_TASK{}{}", spec::het_group_suffix, *component.group));
    if (i == 0 || (!component.options.has("cpus-per-task") && of_group.empty())) continue;
    request_.programs[i].variables.push_back(
        "SLURM_CPUS_PER_TASK=" + (component.options.has("cpus-per-task")
                                      ? std::to_string(component.request.cpus_per_rank())
                                      : of_group));
  }
  std::vector<std::string>& environment = *request_.environment;
  environment = environment_of_group(std::move(environment), *components_.front().group);
  set_variables(environment, std::array{"SLURM_JOB_NODELIST=" + fold_hosts(nodes),
                                        "SLURM_NODELIST=" + fold_hosts(nodes),
                                        fmt::format("SLURM_JOB_NUM_NODES={}", nodes.size())});
}

// A typed list of GPUs outranks each node's own, even if it equals the caller's.
void Srun::keep_typed_gpu_lists() {
  for (const std::string& entry : exported(options(), {}, false)) {
    if (!spec::is_gpu_list(entry) || std::ranges::count(*request_.environment, entry) == 0)
      continue;
    for (spec::ProgramRequest& program : request_.programs)
      program.variables.insert(program.variables.begin(), entry);
  }
}

void Srun::describe_step(const resources::HeldAllocation& venue, const spec::Placement& placement) {
  std::vector<std::string>& environment =
      request_.environment.emplace(exported(options(), caller_.environment, false));
  if (owner_ != JobOwner::slurm) keep_typed_gpu_lists();
  if (owner_ == JobOwner::nobody) describe_new_job(environment, options(), wish_.step, caller_);
  if (venue.job && owner_ != JobOwner::slurm)
    set_variables(environment, client::slurm_variables_of(*venue.job));
  if (has_groups()) describe_groups(venue);

  const auto set = [&](std::string_view names, const auto& value) {
    for (const std::string_view name : words(names))
      set_variables(environment, std::array{fmt::format("SLURM_{}={}", name, value)});
  };
  const bool preserves = options().has("preserve-env");
  set("STEP_ID STEPID", venue.step);
  set("STEP_NODELIST", fold_hosts(placement.hosts));
  set(preserves ? "STEP_NUM_NODES" : "STEP_NUM_NODES NNODES", placement.hosts.size());
  set(preserves ? "STEP_NUM_TASKS" : "STEP_NUM_TASKS NTASKS NPROCS", placement.layout.size());
  set(preserves ? "STEP_TASKS_PER_NODE" : "STEP_TASKS_PER_NODE TASKS_PER_NODE",
      spec::fold_counts(placement.layout.counts()));
  set("UMASK", fmt::format("{:04o}", caller_.attributes.umask.value_or(0)));
  set("PRIO_PROCESS", 0);
  if (options().is_explicit("job-name")) set("JOB_NAME", *options().text("job-name"));
  if (options().has("cpus-per-task"))
    set("CPUS_PER_TASK", (has_groups() ? components_.front().request : wish_.step).cpus_per_rank());
  if (options().is_explicit("ntasks-per-node") && wish_.step.ranks_per_node() > 0)
    set("NTASKS_PER_NODE", wish_.step.ranks_per_node());
  if (options().has("distribution"))
    set("DISTRIBUTION", split(*options().text("distribution"), '=').front());
  if (distribution_.kind == Distribution::Kind::plane)
    set("DIST_PLANESIZE", distribution_.plane_size);
  if (venue.gpus_per_host > 0 && !venue.proxies) set("GPUS_ON_NODE", venue.gpus_per_host);
  if (options().has("label")) set("LABELIO", 1);
  set("LAUNCH_NODE_IPADDR SRUN_COMM_HOST", launchers_address(venue));
  if (components_.size() > 1 && owner_ == JobOwner::nobody) set("HET_SIZE", components_.size());

  using Fact = spec::RankVariable::Fact;
  request_.rank_variables = {{"SLURM_PROCID", Fact::rank},
                             {"SLURM_LOCALID", Fact::local_rank},
                             {"SLURM_NODEID", Fact::host_number},
                             {"SLURM_GTIDS", Fact::local_ranks},
                             {"SLURM_CPUS_ON_NODE", Fact::host_cpus},
                             {"SLURM_TASK_PID", Fact::pid},
                             {"SLURMD_NODENAME", Fact::host_name}};
  if (!venue.proxies) request_.rank_variables.push_back({"SLURM_TOPOLOGY_ADDR", Fact::host_name});
}

spec::PatternFields Srun::pattern_fields(const resources::HeldAllocation& venue) const {
  const auto of_step = [&](std::string_view name, const std::string& otherwise = "") {
    return std::string(find_variable(*request_.environment, name).value_or(otherwise));
  };
  const std::string job = of_step("SLURM_JOB_ID");
  std::string name = venue.job ? venue.job->name() : variable("SLURM_JOB_NAME");
  std::ranges::replace(name, '/', '_');
  return {{'j', job},
          {'J', fmt::format("{}.{}", job, venue.step)},
          {'s', std::to_string(venue.step)},
          {'A', of_step("SLURM_ARRAY_JOB_ID", job)},
          {'a', of_step("SLURM_ARRAY_TASK_ID", "4294967294")},
          {'u', spec::current_user_name()},
          {'x', name}};
}

Result<int> Srun::start(resources::HeldAllocation& venue) {
  lay_out(venue);
  if (options().error()) return print_result(*options().error());
  const auto placement = spec::place_ranks(request_);
  if (!placement) return fail(placement.error());
  if (wish_.dry_run) return write_all(STDERR_FILENO, spec::describe(*placement, request_));
  describe_step(venue, *placement);

  proto::WrapperOptions service;
  const spec::PatternFields fields = pattern_fields(venue);
  const Streams streams(options(), fields, placement->layout.size(), request_, service);
  if (options().error()) return print_result(*options().error());
  service.set_prolog(options().text("task-prolog").value_or(""));
  service.set_epilog(options().text("task-epilog").value_or(""));
  if (service.ByteSizeLong() > 0) {
    service.set_failed_exec_gives_errno(true);
    for (spec::ProgramRequest& program : request_.programs)
      program.command =
          agent::wrapper::wrapped_command(service, caller_.executable, program.command);
  }

  run_here("prolog");
  Result<int> status = resources::launch_in(venue, request_, caller_);
  run_here("epilog");
  return status;
}

void Srun::run_here(JobOption option) {
  if (lowercase(options().text(option).value_or("none")) == "none") return;
  std::vector<std::string> command = components_.front().command;
  command.insert(command.begin(), *options().text(option));
  const auto pid = os::spawn({.command = command,
                              .search_path = search_path_of(caller_.environment),
                              .environment = to_envp(*request_.environment).data(),
                              .standard_streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                              .attributes = caller_.attributes,
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGTERM});
  pid ? waitpid(*pid, nullptr, 0)
      : print_error({fmt::format("--{}: cannot run {}: {}", option.name(), quote(command.front()),
                                 errno_text(pid.error().error))});
}

}  // namespace

int srun(Words arguments, const spec::InvocationContext& caller) {
  return Srun(caller).run(arguments);
}

}  // namespace ramify::cmd::slurm
