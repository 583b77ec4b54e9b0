#include "launcher/step/inspect_server.h"

#include <csignal>

#include "base/text.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/stacks/report.h"
#include "launcher/step/mpir.h"

namespace ramify::step {

using proto::InspectQuery;
using proto::InspectResponse;

// Fills the MPIR process table for parallel debuggers. A small step fills it at once, so that a
// debugger that attaches finds it ready. A large step waits until a debugger asks.
class InspectServer::Proctable {
 public:
  Proctable(EventLoop& loop, InspectServer& server, proto::LaunchPlan& plan)
      : server_(server), world_(server.worlds_.first()), timer_(loop) {
    plan.set_holds_ranks(holds_ranks_);
    // A debugger must be able to reach the host, and a virtual host's name does not resolve.
    if (plan.tree().virtual_hosts()) real_host_ = spec::local_host_name();
  }

  // A debugger that attaches later only sets a variable, which therefore has to be polled.
  void fill_when_wanted() {
    if (world_.size() <= max_eager_ranks || holds_ranks_ || mpir::is_being_debugged()) {
      query_pids();
    } else {
      timer_.after(polling_interval, [this] { fill_when_wanted(); });
    }
  }

 private:
  static constexpr std::uint32_t max_eager_ranks = 4096;
  static constexpr std::chrono::seconds polling_interval{1};
  static constexpr std::chrono::seconds max_refresh_delay{32};

  void query_pids() {
    InspectQuery query;
    query.set_subject(InspectQuery::PIDS);
    server_.enqueue(query, [this](const InspectResponse& pids) { on_pids(pids.result()); });
  }

  void on_pids(const proto::QueryResult& result) {
    std::vector<mpir::Entry> entries;
    bool has_wrappers = false;
    for (const proto::RankProcess& process : result.processes()) {
      if (process.rank() >= world_.size()) break;  // The interface knows only MPI_COMM_WORLD.
      // A rank that exited before it was queried is listed with the step's program.
      const std::string& path = process.executable();
      entries.push_back({real_host_.value_or(world_.host_names.at(process.host())),
                         path.empty() ? server_.step_.program() : path, process.pid()});
      has_wrappers |= process.is_wrapper();
    }
    if (entries.size() < world_.size()) {
      if (!is_announced_) timer_.after(polling_interval, [this] { query_pids(); });
      return;
    }

    mpir::publish(std::move(entries));
    if (!std::exchange(is_announced_, true)) mpir::announce_spawn();
    if (std::exchange(holds_ranks_, false)) {
      proto::AgentCommand command;
      command.set_forward_signal(SIGCONT);
      server_.overlay_.broadcast(command);
    }
    if (has_wrappers && refresh_delay_ <= max_refresh_delay)
      timer_.after(std::exchange(refresh_delay_, 2 * refresh_delay_), [this] { query_pids(); });
  }

  InspectServer& server_;
  const pmi::World& world_;
  std::optional<std::string> real_host_;
  bool holds_ranks_ = mpir::is_being_debugged();  // The debugger has started the launcher.
  bool is_announced_ = false;
  Duration refresh_delay_ = std::chrono::seconds(1);
  Timer timer_;
};

InspectServer::InspectServer(EventLoop& loop, overlay::OverlayNode& overlay,
                             proto::LaunchPlan& plan, const Worlds& worlds)
    : overlay_(overlay),
      worlds_(worlds),
      timer_(loop),
      proctable_(std::make_unique<Proctable>(loop, *this, plan)),
      control_socket_(loop, std::bind_front(&InspectServer::on_query, this)) {
  const proto::StepCredential& credential = plan.credential();
  step_.set_job(credential.job() != 0 ? std::to_string(credential.job()) : plan.job_id());
  step_.set_step(credential.step());
  step_.set_program(plan.programs(0).command(0));
}

InspectServer::~InspectServer() = default;

void InspectServer::on_tree_linked() { proctable_->fill_when_wanted(); }

void InspectServer::gather_stacks(std::function<void(const std::string&)> done) {
  InspectQuery query;
  query.set_subject(InspectQuery::STACKS);
  enqueue(query, [done = std::move(done)](const InspectResponse& all) {
    done(std::string(trim(stacks::draw_stacks(all) + '\n' + stacks::describe_silent_hosts(all))));
  });
}

void InspectServer::on_query(const InspectQuery& query, Reply reply) {
  const bool needs_agents =
      query.subject() == InspectQuery::PROCESSES || query.subject() == InspectQuery::STACKS;
  needs_agents ? enqueue(query, std::move(reply)) : reply(empty_response());
}

void InspectServer::enqueue(const InspectQuery& query, Reply reply) {
  pending_.emplace_back(query, std::move(reply));
  if (pending_.size() == 1) timer_.soon([this] { begin_query(); });
}

void InspectServer::begin_query() {
  InspectQuery& query = pending_.front().first;
  query.set_number(++query_number_);
  asked_ = overlay_.hosts_below();
  merger_.emplace();
  proto::AgentCommand command;
  command.set_query(query.SerializeAsString());
  overlay_.broadcast(command);
  await_hosts();
}

void InspectServer::on_result(std::string_view result) {
  proto::QueryResult page;
  if (!merger_ || !deserialize(result, page) || page.number() != query_number_) return;
  merger_->add(page);
  await_hosts();
}

// A query ends when all hosts have answered, or when nothing has come for a while.
void InspectServer::await_hosts() {
  constexpr Duration silence_timeout = 5 * stacks::keepalive_interval;
  const bool is_complete = (asked_ - merger_->answered()).empty();
  timer_.after_running(is_complete ? Duration() : silence_timeout, [this] { finish_query(); });
}

void InspectServer::finish_query() {
  InspectResponse response = empty_response();
  *response.mutable_result() = merger_->merged();
  response.mutable_host_names()->Add(worlds_.host_names().begin(), worlds_.host_names().end());
  // A host that has left the tree meanwhile owes no answer.
  store_ranges((asked_ & overlay_.hosts_below()) - merger_->answered(),
               *response.mutable_silent_hosts());
  merger_.reset();
  const Reply reply = std::move(pending_.front().second);
  pending_.pop_front();
  if (!pending_.empty()) timer_.soon([this] { begin_query(); });
  reply(response);
}

InspectResponse InspectServer::empty_response() const {
  InspectResponse response;
  proto::StepSummary& step = *response.mutable_step() = step_;
  step.set_size(worlds_.rank_count());
  step.set_age_ms(std::chrono::floor<Duration>(Clock::now() - start_).count());
  for (std::size_t spawn = 1; spawn < worlds_.count(); ++spawn)
    step.add_spawns(number(worlds_[spawn].first_rank));
  return response;
}

}  // namespace ramify::step
