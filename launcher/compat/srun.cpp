#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/host_list.h"
#include "base/size.h"
#include "launcher/agent/valet.h"
#include "launcher/cli/parser.h"
#include "launcher/cluster/slurm_variables.h"
#include "launcher/compat/commands.h"
#include "launcher/compat/het_job.h"
#include "launcher/compat/multi_prog.h"
#include "launcher/compat/slurm_job.h"
#include "launcher/compat/srun_in_slurm.h"
#include "launcher/compat/tables.h"
#include "launcher/compat/tres.h"
#include "launcher/process/spawn.h"
#include "launcher/step/node_variables.h"
#include "launcher/step/variables.h"
#include "tree/tcp.h"

namespace ramify::compat {
namespace {

using site::Provider;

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

std::string launchers_address(const site::Venue& venue) {
  const std::vector<std::string> addresses = tree::own_addresses();
  return addresses.empty() || venue.hosts_are_virtual ? "127.0.0.1" : addresses.front();
}

class Srun {
 public:
  explicit Srun(Caller caller) : caller_(std::move(caller)) {}
  int run(Words arguments);

 private:
  bool has_groups() const { return components_.front().group.has_value(); }
  Choices& choices() { return components_.front().choices; }
  std::string told(std::string_view name) const {
    return std::string(find_variable(caller_.environment, name).value_or(""));
  }
  int status_told(std::string_view name, int otherwise) const {
    return parse_number<int>(told(name)).value_or(otherwise);
  }

  void find_keeper();
  void read_multi_prog();
  void read_sizes();
  void read_options();
  site::Found find_hosts();
  void lay_out(const site::Venue& venue);
  void bind_groups(const site::Venue& venue);
  void describe_groups(const site::Venue& venue);
  void keep_typed_gpu_lists();
  void describe_step(const site::Venue& venue, const Placement& placement);
  PatternFields pattern_fields(const site::Venue& venue) const;
  Result<int> start(site::Venue& venue);
  void run_here(std::string_view option);

  Caller caller_;
  Keeper keeper_ = Keeper::nobody;
  std::string real_srun_;  // Slurm's own, if it is to start the step.
  site::Wish wish_;
  std::vector<Component> components_;
  std::optional<MultiProg> multi_prog_;
  bool are_apart_ = false;  // Each component has nodes of its own.
  Distribution distribution_;
  StepRequest request_;
};

int Srun::run(Words arguments) {
  find_keeper();
  components_ = read_components(arguments, keeper_, caller_);
  if (choices().text("mpi") == "list") return print(mpi_types);
  if (!choices().fault() && !choices().has("help") && !choices().has("version")) read_options();
  for (const Component& component : components_) {
    if (const auto status = component.choices.settle()) return *status;
  }

  auto venue = find_hosts();
  if (!venue) return conclude({status_of(venue.error(), request_.statuses), venue.error().message});
  const Result<int> status = start(*venue);
  return status ? *status : conclude({request_.statuses.own_failure, status.error().message});
}

// A script that unsets SLURM_JOB_ID wants a job of its own. Under 'ramify alloc' it was never set.
void Srun::find_keeper() {
  if (told("SLURM_JOB_ID").empty() && !told("SLURM_JOB_NODELIST").empty()) wish_.within = "";
  const Provider provider = provider_for(wish_, caller_);
  const bool is_in_slurm = site::is_in_real_slurm(caller_.environment);
  if (provider == Provider::job) keeper_ = Keeper::ramify;
  if (provider == Provider::surroundings && is_in_slurm) keeper_ = Keeper::slurm;
}

void Srun::read_multi_prog() {
  Choices& first = choices();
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
      if (site::is_in_real_slurm(caller_.environment))
        component.choices.forget_if_inherited("tres-bind");
      refuse_other_tres(read_tres(component.choices), component.choices);
    } else {
      leave_resources_to_slurm(component, components_.size() == 1 || has_groups(), real_srun_,
                               caller_);
    }
    read_size(component, keeper_, caller_);
  }
  if (has_groups()) {
    if (keeper_ == Keeper::nobody)
      choices().refuse("het-group", "it is for a step within a heterogeneous job");
    wish_.step = join_groups(components_);
    return;
  }
  are_apart_ = names_nodes(components_);
  const auto merged = merge(components_, are_apart_);
  const bool gpus_differ = std::ranges::any_of(components_, [&](const Component& each) {
    return each.request.gpus_per_rank() != components_.front().request.gpus_per_rank();
  });
  if ((merged && !gpus_differ) || wish_.is_trial ||
      provider_for(wish_, caller_) != Provider::cluster) {
    merged ? void(wish_.step = *merged) : choices().fail(merged.error().message);
    return;
  }
  // What cannot share one request gets a heterogeneous job.
  std::vector<sched::Request> requests;
  for (Component& component : components_) {
    component.group = static_cast<std::uint32_t>(requests.size());
    requests.push_back(for_job(component.request, component.choices));
  }
  *wish_.job.mutable_job()->mutable_request() = join_components(std::move(requests));
  wish_.job_is_sized = true;
  wish_.step = join_groups(components_);
}

void Srun::read_options() {
  Choices& first = choices();
  if (components_.back().command.empty()) {
    first.fail("no program was named. Try 'srun -n 2 hostname', or --help");
    return;
  }
  // So scripts enter the job of 'salloc --no-shell'.
  if (keeper_ == Keeper::nobody && !first.has("jobid") && !told("SLURM_JOB_ID").empty() &&
      told("SLURM_JOB_NODELIST").empty() && provider_for(wish_, caller_) == Provider::cluster)
    first.set("jobid", told("SLURM_JOB_ID"), "SLURM_JOB_ID");
  if (first.has("jobid")) {
    wish_.within = first.text("jobid");
    if (first.text("jobid") != told("SLURM_JOB_ID"))
      first.forget_if_inherited("nodes ntasks ntasks-per-node");
    if (keeper_ == Keeper::nobody) keeper_ = Keeper::ramify;
  }
  if (first.has("multi-prog")) read_multi_prog();
  wish_.job = read_submission(first, caller_);
  wish_.is_trial = first.has("test-only");
  if (keeper_ == Keeper::slurm && !wish_.is_trial)
    real_srun_ = site::find_real("srun", caller_.environment);
  read_sizes();

  if (!is_mpi_type(first.text("mpi").value_or("none")))
    first.refuse("mpi", "there is no such type. Leave it out, since all are offered");
  if (first.has("preset") && first.text("preset") != "torch")
    first.refuse("preset", "the only one is torch");
  if (first.text("distribution") == "plane" && !told("SLURM_DIST_PLANESIZE").empty()) {
    first.set("distribution", "plane=" + told("SLURM_DIST_PLANESIZE"));
  }
  distribution_ = first.read("distribution", Distribution::parse).value_or(Distribution());
  wish_.program = std::filesystem::path(components_.front().command.front()).filename();
  if (first.is_typed("job-name") && keeper_ != Keeper::nobody)
    wish_.program = *first.text("job-name");
  if (wish_.job.job().name().empty()) wish_.job.mutable_job()->set_name(wish_.program);
  wish_.job.mutable_job()->mutable_papers()->set_command(components_.front().command.front());
  wish_.overlaps = first.has("overlap") || !told("RAMIFY_RANK").empty();
  if (const auto patience = first.read("immediate", parse_seconds))
    wish_.patience = std::max<Duration>(*patience, std::chrono::seconds(1));
  wish_.status_if_busy = status_told("SLURM_EXIT_IMMEDIATE", status::own_failure);

  request_.searches_directory = true;
  request_.prepares_torch = first.has("preset");
  request_.withholds_pmi = first.is_typed("mpi") && first.text("mpi") == "none";
  if (!real_srun_.empty() && leaves_pmi_to_slurm(first)) request_.withholds_pmi = true;
  request_.verbose = first.has("verbose");
  request_.binding = read_cpu_binding(first, wish_.step, distribution_);
  request_.tolerance = {.others_run_on = first.text("kill-on-bad-exit").value_or("0") == "0",
                        .worst_status_counts = true};
  if (const auto patience = first.read("wait", parse_seconds); patience > Duration::zero())
    request_.tolerance.after_first_exit = patience;
  request_.statuses = {status_told("SLURM_EXIT_ERROR", exit_status::failure),
                       status::killed_by(SIGTERM), status::killed_by(SIGKILL), true};
  propagate_limits(first, caller_.heritage);
  appends(first);
}

site::Found Srun::find_hosts() {
  if (!real_srun_.empty()) {
    if (wish_.overlaps) choices().set("overlap", "");
    return ask_real_slurm(real_srun_, calls_to_slurm(components_, wish_.step, caller_), caller_);
  }
  if (keeper_ == Keeper::slurm) wish_.within.reset();
  if (has_groups()) return find_venue(wish_, caller_);
  const Provider provider = provider_for(wish_, caller_);
  if (provider == Provider::this_machine) {
    // A script that was written for a cluster should run on a laptop, if only slowly.
    wish_.step.set_oversubscribe(true);
    wish_.step.clear_partition();
  }
  if (provider == Provider::cluster && choices().has("overcommit")) {
    *wish_.job.mutable_job()->mutable_request() = for_job(wish_.step, choices());
    wish_.job_is_sized = true;
  }
  // Slurm gives each component its own nodes. Where there are too few, they share.
  if (components_.size() > 1 && !are_apart_ && provider != Provider::this_machine) {
    site::Wish apart = wish_;
    apart.step = merge(components_, true).value_or(wish_.step);
    site::Found venue = find_venue(apart, caller_);
    are_apart_ = venue.has_value();
    if (venue || venue.error().status != status::own_failure) return venue;
  }
  if (wish_.step.ByteSizeLong() == 0 && keeper_ == Keeper::nobody) wish_.step.set_least_nodes(1);
  return find_venue(wish_, caller_);
}

void Srun::lay_out(const site::Venue& venue) {
  fill(venue, request_);
  if (wish_.step.gpus_per_rank() > 0)
    request_.binding.set_gpus_per_rank(wish_.step.gpus_per_rank());
  const auto order = expand_hosts(wish_.step.required_hosts()).value_or(std::vector<std::string>());
  if (components_.size() == 1 || (!has_groups() && !are_apart_)) {
    request_.visits = distribution_.visits(venue.hosts, wish_.step.cpus_per_rank(), order);
  } else {
    request_.visits = has_groups() ? visit_groups(components_, venue, caller_)
                                   : visit_apart(components_, venue.hosts);
  }
  std::uint32_t tasks = 0;
  for (const Layout::Visit& visit : request_.visits) tasks += visit.width;
  read_gpu_binding(choices(), *std::ranges::max(venue.hosts, {}, &HostSlots::slots).slots,
                   venue.gpus_per_host, request_.binding);

  for (const Component& component : components_) {
    request_.programs.push_back(
        {.command = component.command,
         .ranks = components_.size() == 1 ? tasks : tasks_of(component.request),
         .directory = component.choices.has("chdir") ? component.choices.text("chdir")
                                                     : choices().text("chdir")});
    if (&component == &components_.front() || !component.choices.is_typed("export")) continue;
    request_.programs.back().variables = exported(component.choices, {}, false);
  }
  if (has_groups() && components_.size() > 1) bind_groups(venue);
  if (!multi_prog_) return;
  auto programs = multi_prog_->programs(tasks, Words(components_.front().command).subspan(1));
  programs ? void(request_.programs = std::move(*programs))
           : choices().fail(programs.error().message);
  for (ProgramRequest& program : request_.programs) program.directory = choices().text("chdir");
}

// Each group has nodes of its own, and divides them in its own way.
void Srun::bind_groups(const site::Venue& venue) {
  auto visit = request_.visits.begin();
  for (std::size_t i = 0; i < components_.size() && visit != request_.visits.end(); ++i) {
    const sched::Request& own = components_[i].request;
    ProgramRequest& program = request_.programs[i];
    if (request_.binding.cpus_per_rank() > 0) program.cpus_per_rank = own.cpus_per_rank();
    if (!choices().has("gpu-bind"))
      program.gpus_per_rank = std::max(own.gpus_per_rank(), venue.hosts[visit->host].gpus_per_rank);
    for (std::uint32_t ranks = 0; ranks < own.ranks(); ++visit) ranks += visit->width;
  }
}

// To its tasks, a job has only the groups that their step runs in.
void Srun::describe_groups(const site::Venue& venue) {
  std::vector<std::string> nodes;
  for (std::size_t i = 0; i < components_.size(); ++i) {
    const Component& component = components_[i];
    std::ranges::move(nodes_of_group(*component.group, venue, caller_), std::back_inserter(nodes));
    const std::string of_group =
        told(fmt::format("SLURM_CPUS_PER_TASK{}{}", cluster::component_mark, *component.group));
    if (i == 0 || (!component.choices.has("cpus-per-task") && of_group.empty())) continue;
    request_.programs[i].variables.push_back(
        "SLURM_CPUS_PER_TASK=" + (component.choices.has("cpus-per-task")
                                      ? std::to_string(component.request.cpus_per_rank())
                                      : of_group));
  }
  std::vector<std::string>& environment = *request_.environment;
  environment = as_in_group(std::move(environment), *components_.front().group);
  set_variables(environment, std::array{"SLURM_JOB_NODELIST=" + fold_hosts(nodes),
                                        "SLURM_NODELIST=" + fold_hosts(nodes),
                                        fmt::format("SLURM_JOB_NUM_NODES={}", nodes.size())});
}

// A typed list of GPUs outranks each node's own, even if it equals the caller's.
void Srun::keep_typed_gpu_lists() {
  for (const std::string& entry : exported(choices(), {}, false)) {
    if (!is_gpu_list(entry) || std::ranges::count(*request_.environment, entry) == 0) continue;
    for (ProgramRequest& program : request_.programs)
      program.variables.insert(program.variables.begin(), entry);
  }
}

void Srun::describe_step(const site::Venue& venue, const Placement& placement) {
  std::vector<std::string>& environment =
      request_.environment.emplace(exported(choices(), caller_.environment, false));
  if (keeper_ != Keeper::slurm) keep_typed_gpu_lists();
  if (keeper_ == Keeper::nobody) describe_new_job(environment, choices(), wish_.step, caller_);
  if (venue.job && keeper_ != Keeper::slurm)
    set_variables(environment, cluster::slurm_variables_of(*venue.job));
  if (has_groups()) describe_groups(venue);

  const auto set = [&](std::string_view names, const auto& value) {
    for (const std::string_view name : words(names))
      set_variables(environment, std::array{fmt::format("SLURM_{}={}", name, value)});
  };
  const bool preserves = choices().has("preserve-env");
  set("STEP_ID STEPID", venue.step);
  set("STEP_NODELIST", fold_hosts(placement.hosts));
  set(preserves ? "STEP_NUM_NODES" : "STEP_NUM_NODES NNODES", placement.hosts.size());
  set(preserves ? "STEP_NUM_TASKS" : "STEP_NUM_TASKS NTASKS NPROCS", placement.layout.size());
  set(preserves ? "STEP_TASKS_PER_NODE" : "STEP_TASKS_PER_NODE TASKS_PER_NODE",
      cluster::fold_counts(placement.layout.counts()));
  set("UMASK", fmt::format("{:04o}", caller_.heritage.umask.value_or(0)));
  set("PRIO_PROCESS", 0);
  if (choices().is_typed("job-name")) set("JOB_NAME", *choices().text("job-name"));
  if (choices().has("cpus-per-task"))
    set("CPUS_PER_TASK", (has_groups() ? components_.front().request : wish_.step).cpus_per_rank());
  if (choices().is_typed("ntasks-per-node") && wish_.step.ranks_per_node() > 0)
    set("NTASKS_PER_NODE", wish_.step.ranks_per_node());
  if (choices().has("distribution"))
    set("DISTRIBUTION", split(*choices().text("distribution"), '=').front());
  if (distribution_.kind == Distribution::Kind::plane)
    set("DIST_PLANESIZE", distribution_.plane_size);
  if (venue.gpus_per_host > 0 && !venue.porters) set("GPUS_ON_NODE", venue.gpus_per_host);
  if (choices().has("label")) set("LABELIO", 1);
  set("LAUNCH_NODE_IPADDR SRUN_COMM_HOST", launchers_address(venue));
  if (components_.size() > 1 && keeper_ == Keeper::nobody) set("HET_SIZE", components_.size());

  using Fact = RankVariable::Fact;
  request_.rank_variables = {{"SLURM_PROCID", Fact::rank},
                             {"SLURM_LOCALID", Fact::local_rank},
                             {"SLURM_NODEID", Fact::host_number},
                             {"SLURM_GTIDS", Fact::local_ranks},
                             {"SLURM_CPUS_ON_NODE", Fact::host_cpus},
                             {"SLURM_TASK_PID", Fact::pid},
                             {"SLURMD_NODENAME", Fact::host_name}};
  if (!venue.porters) request_.rank_variables.push_back({"SLURM_TOPOLOGY_ADDR", Fact::host_name});
}

PatternFields Srun::pattern_fields(const site::Venue& venue) const {
  const auto of_step = [&](std::string_view name, const std::string& otherwise = "") {
    return std::string(find_variable(*request_.environment, name).value_or(otherwise));
  };
  const std::string job = of_step("SLURM_JOB_ID");
  std::string name = venue.job ? venue.job->name() : told("SLURM_JOB_NAME");
  std::ranges::replace(name, '/', '_');
  return {{'j', job},
          {'J', fmt::format("{}.{}", job, venue.step)},
          {'s', std::to_string(venue.step)},
          {'A', of_step("SLURM_ARRAY_JOB_ID", job)},
          {'a', of_step("SLURM_ARRAY_TASK_ID", "4294967294")},
          {'u', own_user_name()},
          {'x', name}};
}

Result<int> Srun::start(site::Venue& venue) {
  lay_out(venue);
  if (choices().fault()) return conclude(*choices().fault());
  const auto placement = place(request_);
  if (!placement) return fail(placement.error());
  if (wish_.is_trial) return write_all(STDERR_FILENO, describe(*placement, request_));
  describe_step(venue, *placement);

  wire::Service service;
  const PatternFields fields = pattern_fields(venue);
  const Streams streams(choices(), fields, placement->layout.size(), request_, service);
  if (choices().fault()) return conclude(*choices().fault());
  service.set_prolog(choices().text("task-prolog").value_or(""));
  service.set_epilog(choices().text("task-epilog").value_or(""));
  if (service.ByteSizeLong() > 0) {
    service.set_failed_exec_gives_errno(true);
    for (ProgramRequest& program : request_.programs)
      program.command = with_valet(service, caller_.executable, program.command);
  }

  run_here("prolog");
  Result<int> status = launch_in(venue, request_, caller_);
  run_here("epilog");
  return status;
}

void Srun::run_here(std::string_view option) {
  if (lowercase(choices().text(option).value_or("none")) == "none") return;
  std::vector<std::string> command = components_.front().command;
  command.insert(command.begin(), *choices().text(option));
  const auto pid = spawn({.command = command,
                          .search_path = search_path_of(caller_.environment),
                          .environment = pointers_to(*request_.environment).data(),
                          .standard_streams = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                          .heritage = caller_.heritage,
                          .apart = SpawnRequest::Apart::none,
                          .signal_on_our_death = SIGTERM});
  pid ? waitpid(*pid, nullptr, 0)
      : complain({fmt::format("--{}: cannot run {}: {}", option, quote(command.front()),
                              errno_text(pid.error().error))});
}

}  // namespace

int srun(Words arguments, const Caller& caller) { return Srun(caller).run(arguments); }

}  // namespace ramify::compat
