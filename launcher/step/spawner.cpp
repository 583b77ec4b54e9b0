#include "launcher/step/spawner.h"

#include <filesystem>

#include "base/environment.h"
#include "base/text.h"
#include "launcher/spec/plan.h"
#include "pmi/name_service.h"

namespace ramify::step {
namespace {

using proto::LauncherReply;
using proto::LauncherRequest;

LauncherReply as_refused(const Error& error) {
  return pmi::make_reply(LauncherReply::REFUSED, error.message);
}

spec::Program child_program(spec::Program parent, const LauncherRequest::Spawn::Program& wanted,
                            std::string_view search_path) {
  spec::Program program = std::move(parent);
  program.command.assign(wanted.command().begin(), wanted.command().end());
  program.ranks = wanted.ranks();
  program.options.Clear();
  std::vector<std::string> variables(wanted.variables().begin(), wanted.variables().end());
  if (!wanted.search_path().empty()) {
    variables.push_back(
        fmt::format("PATH={}:{}", wanted.search_path(),
                    find_variable(program.variables, "PATH").value_or(search_path)));
  }
  set_variables(program.variables, variables);
  if (!wanted.directory().empty())
    program.directory = std::filesystem::path(program.directory.value_or("")) / wanted.directory();
  return program;
}

}  // namespace

Spawner::Spawner(const spec::JobSpec& job_spec, const spec::Allocation& allocation,
                 const spec::InvocationContext& context, Worlds& worlds, Actions actions)
    : step_(job_spec),
      allocation_(allocation),
      context_(context),
      worlds_(worlds),
      actions_(std::move(actions)) {}

void Spawner::spawn(const LauncherRequest& rpc, Answer answer, TimePoint now) {
  if (stopped_) return;
  if (!slots_) {
    slots_.emplace(allocation_, context_.host_name).occupy(worlds_.first());
    active_worlds_[0] = {step_.tasks.programs};
  }
  auto job_spec = check_limits(rpc.spawn()).and_then([&] { return spec_for(rpc); });
  if (!job_spec) {
    answer(as_refused(job_spec.error()));
    return;
  }
  queue_.push_back({rpc, std::move(*job_spec), std::move(answer), now + slot_timeout});
  update(now);
}

Status Spawner::check_limits(const LauncherRequest::Spawn& spawn) const {
  std::uint64_t ranks = 0;
  for (const auto& program : spawn.programs()) {
    if (program.command().empty() || program.command(0).empty()) return fail("it names no program");
    ranks += program.ranks();
  }
  if (ranks == 0) return fail("it asks for no ranks");
  if (worlds_.count() > max_spawns) return fail("a step can spawn at most {} times", max_spawns);
  if (worlds_.rank_count() + ranks > max_ranks)
    return fail("a step can start at most {} ranks in all", max_ranks);
  if (worlds_.host_names().size() +
          std::min<std::uint64_t>(ranks, allocation_.nodes_for_spawns().size()) >
      max_hosts)
    return fail("a step can start at most {} agents in all", max_hosts);
  return {};
}

LauncherReply Spawner::describe(const std::string& name_space) const {
  const auto spawn = worlds_.find(name_space);
  if (!spawn || (*spawn > 0 && !active_worlds_.contains(*spawn)))
    return pmi::make_reply(LauncherReply::NOT_FOUND);
  LauncherReply reply;
  *reply.mutable_world() = worlds_[*spawn].encode();
  return reply;
}

void Spawner::on_granted(const HeldResources& held, TimePoint now) {
  slots_->on_granted(std::exchange(requested_, {}), held);
  update(now);
}

void Spawner::on_tree_linked(TimePoint now) {
  if (!awaiting_link_) return;
  std::exchange(awaiting_link_, nullptr)(describe(worlds_[worlds_.count() - 1].name_space));
  update(now);
}

void Spawner::update(TimePoint now) {
  if (stopped_ || !slots_) return;
  using enum overlay::SubtreeState;
  const HostSet running = actions_.hosts_before(ranks_ended);
  HostSet busy = running;
  for (const auto state : {clean, output_ended, errors_ended}) busy |= actions_.hosts_before(state);

  for (auto& [spawn, active] : active_worlds_) {
    const HostSet hosts(worlds_[spawn].hosts_in_step());
    if (!running.intersects(hosts) && std::exchange(active.holds_slots, false))
      slots_->release(worlds_[spawn]);
    if (spawn > 0 && !busy.intersects(hosts) && !std::exchange(active.has_ended, true))
      ended_.push_back(spawn);
  }
  for (; ended_.size() > ended_worlds_kept; ended_.pop_front()) {
    active_worlds_.erase(ended_.front());
    actions_.remove_world(worlds_[ended_.front()].hosts_in_step());
  }
  while (deadline() && serve_next(now)) continue;
}

// A rank that has died leaves its slot to a replacement, unless its host is lost.
Counts Spawner::load() const {
  Counts load = slots_->load();
  for (const Rank rank : actions_.dead_ranks().members()) {
    const auto active = active_worlds_.find(worlds_.spawn_of(rank));
    const auto node = slots_->find(worlds_.host_of(rank));
    if (node && active != active_worlds_.end() && active->second.holds_slots) --load[*node];
  }
  for (const HostId host : actions_.lost_hosts().members()) {
    if (const auto node = slots_->find(worlds_.host_names()[number(host)]))
      load[*node] = max_ranks_per_host;
  }
  return load;
}

// Starts or refuses the first spawn in the queue. Returns false if it has to wait instead.
bool Spawner::serve_next(TimePoint now) {
  auto placement = spec::place_ranks(queue_.front().job_spec, slots_->allocation(), load());
  if (placement) requested_ = slots_->cpus_to_request(*placement);
  if (!requested_.empty()) {
    actions_.request_cpus(CpuCounts(requested_));
    return false;
  }
  if (!placement && may_get_slots(queue_.front())) {
    if (now < queue_.front().until) return false;
    placement = fail("{}. Ranks of an earlier spawn still hold slots", placement.error().message);
  }
  if (slots_->reset_shortages() && !placement)
    placement = fail("{}. Other steps of the job hold some of its CPUs", placement.error().message);
  Request request = std::move(queue_.front());
  queue_.pop_front();
  const Status started = check_limits(request.rpc.spawn()).and_then([&]() -> Status {
    return placement ? start(request, *placement) : fail(placement.error());
  });
  if (started) {
    awaiting_link_ = std::move(request.answer);
  } else {
    request.answer(as_refused(started.error()));
  }
  return true;
}

// The first world and the caller's own are unlikely to end meanwhile, so their slots do not count.
bool Spawner::may_get_slots(const Request& request) const {
  const auto own = worlds_.find(request.rpc.caller().name_space());
  return std::ranges::any_of(active_worlds_, [&](const auto& entry) {
    return entry.first > 0 && entry.first != own && entry.second.holds_slots;
  });
}

std::optional<std::size_t> Spawner::parent_of(const LauncherRequest& rpc) const {
  const auto parent = worlds_.find(rpc.caller().name_space());
  return parent && active_worlds_.contains(*parent) ? parent : std::nullopt;
}

Status Spawner::start(Request& request, const spec::Placement& placement) {
  const LauncherRequest& rpc = request.rpc;
  const auto parent = parent_of(rpc);
  if (!parent) return fail("its own world has ended");
  const pmi::World& world = worlds_.add({.layout = placement.layout,
                                         .program_ends = placement.program_ends(),
                                         .universe_size = universe_size_for(placement),
                                         .host_names = placement.hosts});

  proto::LaunchPlan plan = spec::make_plan(request.job_spec, slots_->allocation(), world, context_);
  plan.set_other_ranks(slots_->heaviest_load(world));
  proto::SpawnParent& origin = *plan.mutable_parent();
  *origin.mutable_process() = rpc.caller();
  origin.set_world_id(worlds_[*parent].id);
  *origin.mutable_inherited() = rpc.spawn().inherited();
  origin.set_awaits_mpi(rpc.spawn().awaits_mpi());

  slots_->occupy(world);
  active_worlds_[worlds_.count() - 1] = {std::move(request.job_spec.tasks.programs)};
  actions_.add_world(std::move(plan));
  return {};
}

std::uint32_t Spawner::universe_size_for(const spec::Placement& placement) const {
  const std::uint32_t inherited = worlds_.first().universe_size;
  switch (step_.tasks.options.universe_size().rule()) {
    case proto::UniverseSize::RANKS: return placement.layout.size();
    case proto::UniverseSize::SLOTS_OR_RANKS: return std::max(inherited, placement.layout.size());
    default: return inherited;
  }
}

// A spawn's spec is the step's, without the settings that apply only to the first world.
Result<spec::JobSpec> Spawner::spec_for(const LauncherRequest& rpc) const {
  const auto world = parent_of(rpc);
  if (!world) return fail("its own world has ended");
  const spec::Program& parent =
      active_worlds_.at(*world).programs.at(worlds_[*world].program_of(Rank{rpc.caller().rank()}));
  const std::vector<std::string> environment = spec::environment_of(step_, allocation_, context_);
  spec::JobSpec child = step_;
  child.tasks.programs.clear();
  for (const auto& program : rpc.spawn().programs()) {
    auto distribution = slots_->distribution_for(program.hosts());
    if (!distribution) return fail(distribution.error());
    child.tasks.programs.push_back(child_program(parent, program, search_path_of(environment)));
    child.tasks.programs.back().distribution = std::move(*distribution);
  }

  proto::RankOptions& options = child.tasks.options;
  options.set_searches_directory(true);
  options.clear_binding();
  options.set_input(proto::RankOptions::NO_RANK);
  options.clear_input_rank();
  child.io.events_path.reset();
  if (rpc.spawn().awaits_mpi()) child.policy.exit = {};  // Its parent would wait for ever.
  return child;
}

void Spawner::stop() {
  stopped_ = true;
  queue_.clear();
  awaiting_link_ = nullptr;
}

std::optional<TimePoint> Spawner::deadline() const {
  if (awaiting_link_ || !requested_.empty() || queue_.empty()) return std::nullopt;
  return queue_.front().until;
}

}  // namespace ramify::step
