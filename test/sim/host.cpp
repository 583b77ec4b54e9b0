#include "test/sim/host.h"

#include <csignal>

#include "base/layout.h"
#include "tree/shape.h"

namespace ramify::sim {
namespace {

constexpr std::int64_t gets_per_put = 3;  // As the benchmark's clients make.
const std::string contested_key = "contested";

}  // namespace

Host::Host(Simulation& simulation, Range subtree, Observations& observed)
    : Member(simulation),
      node_(tree::root_of(subtree), tree::below_root(subtree),
            with_children(
                {.on_command = std::bind_front(&Host::on_command, this),
                 .on_message = [this](HostId, const std::string& text) { on_message(text); }}),
            simulation.scenario.heals()),
      self_(tree::root_of(subtree)),
      observed_(observed),
      store_(*this,
             {"simulated", HostSet({0, simulation.scenario.hosts}),
              RankSet({0, simulation.scenario.hosts * simulation.scenario.ranks_per_host})},
             self_, simulation.scenario.chunk_size),
      output_window_([this](std::size_t) { after({}, [this] { print(); }); }),
      unprinted_(simulation.scenario.output_per_host) {}

void Host::on_command(const proto::AgentCommand& command) {
  const Scenario& scenario = simulation().scenario;
  if (command.has_plan() && scenario.heals()) await_new_parents(self_);
  if (command.has_deaths()) on_deaths(command.deaths());
  // The ranks start after the children, which the OverlayNode starts next.
  if (scenario.heals() ? command.has_tree_complete() : command.has_plan())
    after({}, [&, this] {
      work(scenario.costs.rank * scenario.ranks_per_host, [this] { start_ranks(); });
    });
  if (command.has_end_with_signal() &&
      (command.end_with_signal() == SIGKILL || !scenario.ranks_ignore_sigterm))
    work({}, [this] { end_ranks(); });
  if (command.has_slow_fence()) knows_of_slow_fence_ = true;
  if (command.has_status_query()) answer_status_query(command.status_query().number());
}

void Host::on_deaths(const proto::AgentCommand::Deaths& deaths) {
  known_lost_ = load_ranges<HostId>(deaths.lost_hosts());
  for (const auto& world : deaths.worlds()) {
    const auto ranks = load_ranges<Rank>(world.ranks());
    require(!known_dead_.intersects(ranks), "host {} has heard of a death twice", number(self_));
    known_dead_ |= ranks;
  }
  print();
}

// In a tree that heals, each host sends the next one a message in each round.
void Host::on_message(const std::string& message) {
  require(message == std::to_string(messages_heard_++), "a message to host {} is lost or repeated",
          number(self_));
  print();
}

// The ranks wait for these, so the step times out if healing loses one.
bool Host::has_heard_all() const {
  const Scenario& scenario = simulation().scenario;
  if (!scenario.heals()) return true;
  const std::uint32_t sender = (number(self_) + scenario.hosts - 1) % scenario.hosts;
  const bool may_have_failed = known_lost_.contains(HostId{sender}) ||
                               known_dead_.contains(Rank{sender * scenario.ranks_per_host});
  return known_dead_ == observed_.dead_ranks() &&
         (messages_heard_ == scenario.rounds || may_have_failed);
}

void Host::answer_status_query(std::uint32_t query_number) {
  const std::uint32_t first = number(self_) * simulation().scenario.ranks_per_host;
  proto::StatusReply reply;
  reply.set_query_number(query_number);
  if (stage_ != Stage::ended) {
    *reply.mutable_running() = overlay::make_summary(self_, RankSet({first, first + 1}));
    if (rank_hangs_ && knows_of_slow_fence_) *reply.mutable_absent() = reply.running();
  }
  node_.answer_status_query(reply);
}

void Host::start_ranks() {
  if (stage_ != Stage::starting) return;
  stage_ = Stage::running;
  require(observed_.started.insert(number(self_)).second, "the ranks of host {} ran twice",
          number(self_));
  if (rank_must_die_) kill_a_rank();
  put_and_fence();
  print();
}

void Host::kill_a_rank() {
  rank_must_die_ = true;
  if (stage_ != Stage::running || dead_rank_) return;
  dead_rank_ = Rank{(number(self_) + 1) * simulation().scenario.ranks_per_host - 1};
  proto::Failure failure;
  failure.set_host(number(self_));
  failure.set_rank(number(*dead_rank_));
  failure.set_wait_status(SIGSEGV);
  if (simulation().scenario.tracks_exits) failure.set_severity(1);
  const Scenario& scenario = simulation().scenario;
  failure.set_is_survivable(scenario.survives);
  node_.report(std::move(failure));
  is_stuck_ = !scenario.survives;
  if (scenario.survives && scenario.ranks_per_host == 1) end_ranks();
}

void Host::put_and_fence() {
  const Scenario& scenario = simulation().scenario;
  const std::uint32_t keys = scenario.ranks_per_host * scenario.keys_per_rank;
  // The library only copies a put into a batch, which takes about as long as its get.
  const Nanos put =
      scenario.exchange == Exchange::library ? scenario.costs.library_get : scenario.costs.request;
  work(put * keys + scenario.costs.request * scenario.ranks_per_host, [&, keys, this] {
    if (stage_ != Stage::running || is_stuck_ || rank_hangs_) return;
    if (scenario.heals())
      node_.send_message(HostId{(number(self_) + 1) % scenario.hosts},
                         Bytes(std::to_string(round_)));
    const std::uint64_t first = std::uint64_t{keys} * number(self_);
    for (std::uint64_t i = first; i < first + keys; ++i)
      store_.put(Scenario::key(i), scenario.value(i, round_));
    if (scenario.rounds > 1) store_.put(contested_key, fmt::format("{} {}", number(self_), round_));
    store_.fence([&, this](const Status& status) {
      if (scenario.survives && stage_ != Stage::running) return;
      require(status.has_value(), "host {} got a damaged dictionary", number(self_));
      verify_round();
      get_keys([&, this] {
        rounds_[round_].last_get = simulation().queue.now();
        ++round_ < scenario.rounds ? put_and_fence() : print();
      });
    });
  });
}

void Host::get_keys(const EventQueue::Task& then) {
  const Scenario& scenario = simulation().scenario;
  const std::uint32_t ranks = scenario.ranks_per_host;
  const auto gets = static_cast<std::int64_t>(scenario.key_count());
  if (scenario.exchange == Exchange::none) {
    work(scenario.costs.request * ranks * scenario.keys_per_rank * gets_per_put, then);
  } else if (scenario.exchange == Exchange::library) {
    const std::uint32_t running = std::min(ranks, scenario.cpus_per_host);
    work_in_threads(running, scenario.costs.library_get * gets * ranks / running, then);
  } else {
    serve_gets(ranks, gets, then);
  }
}

// An agent gives ranks a thread each, up to its CPUs less one. Its loop serves the rest, until
// those threads are free for them. The loop also turns to its links, so no frame waits for its
// gets.
void Host::serve_gets(std::uint32_t ranks, std::int64_t gets, const EventQueue::Task& then) {
  if (ranks == 0 || gets == 0) {
    then();
    return;
  }
  const Scenario& scenario = simulation().scenario;
  const std::uint32_t threads = std::min(ranks, scenario.cpus_per_host - 1);
  const std::uint32_t rest = ranks - threads;
  const Nanos thread_time = scenario.costs.thread_get * gets;
  const Nanos loop_round = scenario.costs.loop_get * rest;
  const std::int64_t by_loop =
      threads == 0 || loop_round * gets <= thread_time ? gets : thread_time / loop_round;
  const auto after_both = [=, this, unfinished = std::make_shared<int>(2)] {
    if (--*unfinished == 0) serve_gets(rest, gets - by_loop, then);
  };
  work_in_threads(threads, thread_time, after_both);
  work_in_threads(1, loop_round * by_loop, after_both);
}

void Host::contribute(const FenceKey& key, Bytes chunk) {
  add_to_digest(self_, chunk.view());
  node_.collective().contribute(key, std::move(chunk));
}

void Host::enter(const FenceKey& key, OnRelease release) {
  slow_fence_.set(1s, [this] {
    proto::AgentReport report;
    report.mutable_slow_fence()->set_number(round_);
    node_.report(report);
  });
  node_.collective().enter(
      key, [this, release = std::move(release)](std::vector<Contribution> chunks) {
        slow_fence_.set({}, nullptr);
        for (const auto& [origin, chunk] : chunks) add_to_digest(origin, chunk.view());
        released_digest_ = std::exchange(digest_, 0);
        if (!keeps_index()) chunks = std::vector<Contribution>();
        const Scenario& scenario = simulation().scenario;
        work(scenario.costs.key * static_cast<std::int64_t>(scenario.key_count()),
             [release, chunks = std::move(chunks)] { release(chunks); });
      });
}

void Host::receive_early(const FenceKey& key, const OnChunk& take) {
  node_.collective().receive_early(
      key, [this, take](HostId origin, std::uint32_t index, std::string_view chunk) {
        add_to_digest(origin, chunk);
        if (keeps_index()) take(origin, index, chunk);
      });
}

bool Host::has_room(const std::function<void()>& retry) {
  return node_.collective().has_room(retry);
}

// Chunks are immutable and shared, so a chunk's origin, size and end are as good as all of it.
void Host::add_to_digest(HostId origin, std::string_view chunk) {
  std::string_view end = chunk.substr(chunk.size() - sizeof(std::uint32_t));
  digest_ += Random((std::uint64_t{number(origin)} << 32U | take_integer<std::uint32_t>(end)) *
                    chunk.size())
                 .next();
}

bool Host::keeps_index() const {
  const Scenario& scenario = simulation().scenario;
  return number(self_) % divide_up(scenario.hosts, scenario.max_indexing_hosts) == 0;
}

void Host::verify_round() {
  const Scenario& scenario = simulation().scenario;
  RoundSeen& seen = rounds_[round_];
  if (seen.hosts++ == 0) seen.digest = released_digest_;
  seen.last_release = simulation().queue.now();
  require(released_digest_ == seen.digest,
          "host {} has another dictionary than the first to leave fence {}", number(self_), round_);
  if (!keeps_index()) return;

  const std::uint64_t keys_per_host = scenario.key_count() / scenario.hosts;
  for (std::uint64_t i = 0; i < scenario.key_count(); ++i) {
    const auto owner = static_cast<std::uint32_t>(i / keys_per_host);
    if (scenario.survives && observed_.faulty.contains(owner)) continue;
    require(store_.get(Scenario::key(i)) == scenario.value(i, round_),
            "host {} has another dictionary than was put: key {} after fence {}", number(self_), i,
            round_);
  }
  require(scenario.rounds == 1 ||
              (scenario.survives && observed_.faulty.contains(scenario.hosts - 1)) ||
              store_.get(contested_key) == fmt::format("{} {}", scenario.hosts - 1, round_),
          "host {} has another dictionary than the last host's put gives", number(self_));
}

// Ranks that cannot print cannot end.
void Host::print() {
  static const Bytes block(std::string(std::size_t{64} * 1024, 'x'));
  if (stage_ != Stage::running) return;
  while (unprinted_ > 0 && output_window_.has_room()) {
    Bytes fragment = block.slice(0, unprinted_);
    const std::uint64_t offset = simulation().scenario.output_per_host - unprinted_;
    unprinted_ -= fragment.size();
    if (node_.heals()) {
      std::string header;
      append_integer(header, number(self_));
      append_integer(header, offset);
      fragment = Bytes(header.append(fragment.view()));
    }
    node_.pass_output(tree::net::Stream::output, output_window_.charge(fragment));
  }
  if (has_finished() && !is_stuck_ && !rank_hangs_ && has_heard_all()) end_ranks();
}

void Host::end_ranks() {
  stage_ = Stage::ended;
  for (const overlay::SubtreeState state :
       {overlay::SubtreeState::ranks_ended, overlay::SubtreeState::output_ended,
        overlay::SubtreeState::errors_ended, overlay::SubtreeState::clean})
    node_.reach(state);
}

}  // namespace ramify::sim
