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

spec::ProgramRequest child_program(spec::ProgramRequest parent,
                                   const LauncherRequest::Spawn::Program& wanted,
                                   std::string_view search_path) {
  spec::ProgramRequest program = std::move(parent);
  program.command.assign(wanted.command().begin(), wanted.command().end());
  program.ranks = wanted.ranks();
  program.cpus_per_rank = program.gpus_per_rank = 0;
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

Spawner::Spawner(const spec::StepSpec& request, const spec::InvocationContext& caller,
                 Worlds& worlds, Actions actions)
    : step_(request), caller_(caller), worlds_(worlds), actions_(std::move(actions)) {}

void Spawner::spawn(const LauncherRequest& rpc, Answer answer, TimePoint now) {
  if (stopped_) return;
  if (!slots_) {
    slots_.emplace(step_, caller_.host_name).occupy(worlds_.first());
    active_worlds_[0] = {step_.programs};
  }
  auto apps = check_limits(rpc.spawn()).and_then([&] { return slots_->read(rpc.spawn()); });
  if (!apps) {
    answer(as_refused(apps.error()));
    return;
  }
  queue_.push_back({rpc, std::move(*apps), std::move(answer), now + slot_timeout});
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
          std::min<std::uint64_t>(ranks, step_.hosts_for_spawns().size()) >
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

void Spawner::on_tree_linked(TimePoint now) {
  if (!awaiting_link_) return;
  std::exchange(awaiting_link_, nullptr)(describe(worlds_[worlds_.count() - 1].name_space));
  update(now);
}

void Spawner::update(TimePoint now) {
  if (stopped_ || !slots_) return;
  const HostSet running = actions_.hosts_before(overlay::SubtreeState::ranks_ended);
  HostSet busy = running;
  for (const overlay::SubtreeState last :
       {overlay::SubtreeState::clean, overlay::SubtreeState::output_ended,
        overlay::SubtreeState::errors_ended})
    busy |= actions_.hosts_before(last);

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
  while (!awaiting_link_ && !queue_.empty()) {
    const std::size_t before = queue_.size();
    start_next(now);
    if (queue_.size() == before) break;
  }
}

void Spawner::start_next(TimePoint now) {
  auto blocks = slots_->assign(queue_.front().apps);
  if (!blocks && now < queue_.front().until && may_get_slots(queue_.front())) return;
  if (!blocks && may_get_slots(queue_.front()))
    blocks = fail("{}. Ranks of an earlier spawn still hold slots", blocks.error().message);
  Request request = std::move(queue_.front());
  queue_.pop_front();
  const Status started = check_limits(request.rpc.spawn()).and_then([&] {
    return blocks.and_then(std::bind_front(&Spawner::start, this, request.rpc));
  });
  if (started) {
    awaiting_link_ = std::move(request.answer);
  } else {
    request.answer(as_refused(started.error()));
  }
}

// Only another world than the first, and than the caller's, is likely to end meanwhile.
bool Spawner::may_get_slots(const Request& request) const {
  const auto own = worlds_.find(request.rpc.caller().name_space());
  return std::ranges::any_of(active_worlds_, [&](const auto& entry) {
    return entry.first > 0 && entry.first != own && entry.second.holds_slots;
  });
}

Status Spawner::start(const LauncherRequest& rpc, SpawnSlots::Blocks blocks) {
  const auto parent = worlds_.find(rpc.caller().name_space());
  if (!parent || !active_worlds_.contains(*parent)) return fail("its own world has ended");
  spec::StepSpec request = request_for(rpc, std::move(blocks));
  const auto placement = spec::place_ranks(request);
  if (!placement) return fail(placement.error());
  const pmi::World& world = worlds_.add({.layout = placement->layout,
                                         .program_ends = placement->program_ends(),
                                         .host_names = placement->hosts});

  proto::LaunchPlan plan = spec::make_plan(request, world, caller_);
  plan.set_job_id(worlds_.first().id);
  plan.set_other_ranks(slots_->heaviest_load(world));
  proto::SpawnParent& origin = *plan.mutable_parent();
  *origin.mutable_process() = rpc.caller();
  origin.set_world_id(worlds_[*parent].id);
  *origin.mutable_inherited() = rpc.spawn().inherited();
  origin.set_awaits_mpi(rpc.spawn().awaits_mpi());

  slots_->occupy(world);
  active_worlds_[worlds_.count() - 1] = {std::move(request.programs)};
  actions_.add_world(std::move(plan));
  return {};
}

// The step's own request, less what was meant for its first ranks alone.
spec::StepSpec Spawner::request_for(const LauncherRequest& rpc, SpawnSlots::Blocks blocks) const {
  spec::StepSpec request = step_;
  const std::size_t spawn = worlds_.find(rpc.caller().name_space()).value();
  const spec::ProgramRequest& parent =
      active_worlds_.at(spawn).programs.at(worlds_[spawn].program_of(Rank{rpc.caller().rank()}));
  request.programs.clear();
  for (const auto& program : rpc.spawn().programs()) {
    request.programs.push_back(child_program(
        parent, program, search_path_of(step_.environment.value_or(caller_.environment))));
  }

  request.hosts = step_.hosts_for_spawns();
  if (step_.universe_credential) {
    proto::StepCredential lease = *step_.credential;
    lease.clear_endpoints();
    HostSet used;
    for (const auto [host, width] : blocks) used.insert(HostId{host});
    for (const HostId host : used.members())
      *lease.add_endpoints() = step_.universe_credential->endpoints(static_cast<int>(host));
    request.credential = std::make_shared<proto::StepCredential>(std::move(lease));
  }
  request.blocks = std::move(blocks);
  request.searches_directory = true;
  request.binding.Clear();
  request.input = spec::StepSpec::Input::no_rank;
  request.input_rank = {};
  request.events_path.reset();
  if (rpc.spawn().awaits_mpi()) request.exit_policy = {};  // Its parent would wait for ever.
  return request;
}

void Spawner::stop() {
  stopped_ = true;
  queue_.clear();
  awaiting_link_ = nullptr;
}

std::optional<TimePoint> Spawner::deadline() const {
  if (awaiting_link_ || queue_.empty()) return std::nullopt;
  return queue_.front().until;
}

}  // namespace ramify::step
