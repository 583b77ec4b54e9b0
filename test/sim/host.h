#pragma once

#include "pmi/store/store.h"
#include "test/sim/member.h"

namespace ramify::sim {

// What the hosts have seen of one round's fence.
struct RoundSeen {
  std::uint64_t digest = 0;  // Of all its chunks.
  std::uint32_t hosts = 0;
  Nanos last_release{};
  Nanos last_get{};
};

// What a run knows beyond any one host.
struct Observations {
  std::vector<RoundSeen> rounds;
  std::set<std::uint32_t> faulty;   // The hosts that a fault has struck, other than a stall.
  std::set<std::uint32_t> started;  // Those whose ranks have started.
  std::function<const RankSet&()> dead_ranks;  // As the launcher has them now.
};

// A model of an agent: the product's OverlayNode and Store, with simulated ranks.
class Host final : public Member, private Collective {
 public:
  Host(Simulation& simulation, Range subtree, Observations& observed);

  overlay::OverlayNode& node() override { return node_; }
  // The rank dies at once, or as soon as it has started.
  void kill_a_rank();
  // The rank enters no further fence, and never exits by itself.
  void hang_a_rank() { rank_hangs_ = true; }
  std::optional<Rank> dead_rank() const { return dead_rank_; }
  bool has_finished() const { return round_ == simulation().scenario.rounds && unprinted_ == 0; }
  bool has_running_ranks() const { return is_alive() && stage_ == Stage::running; }

 private:
  enum class Stage { starting, running, ended };

  // Between the store and the tree, where chunks can be compared without an index.
  void contribute(const FenceKey& key, Bytes chunk) override;
  void enter(const FenceKey& key, OnRelease release) override;
  void receive_early(const FenceKey& key, const OnChunk& take) override;
  bool has_room(const std::function<void()>& retry) override;
  void add_to_digest(HostId origin, std::string_view chunk);
  bool keeps_index() const;

  void on_command(const proto::AgentCommand& command);
  void on_deaths(const proto::AgentCommand::Deaths& deaths);
  void on_message(const std::string& message);
  bool has_heard_all() const;
  void answer_status_query(std::uint32_t query_number);
  void start_ranks();
  void put_and_fence();
  void verify_round();
  void get_keys(const EventQueue::Task& then);
  // So many ranks each have so many gets left to make on their sockets.
  void serve_gets(std::uint32_t ranks, std::int64_t gets, const EventQueue::Task& then);
  void print();
  void end_ranks();

  overlay::OverlayNode node_;
  HostId self_;
  Observations& observed_;
  std::vector<RoundSeen>& rounds_ = observed_.rounds;
  pmi::store::Store store_;
  tree::net::CreditWindow output_window_;
  Stage stage_ = Stage::starting;
  std::uint32_t round_ = 0;
  std::uint64_t digest_ = 0;  // Of the chunks since the last release.
  std::uint64_t released_digest_ = 0;
  std::size_t unprinted_;
  SimulatedTimer slow_fence_{*this};
  bool knows_of_slow_fence_ = false;
  bool rank_hangs_ = false;
  bool rank_must_die_ = false;
  std::optional<Rank> dead_rank_;
  bool is_stuck_ = false;  // The rank's death keeps the others from going on.
  RankSet known_dead_;
  HostSet known_lost_;
  std::uint32_t messages_heard_ = 0;
};

}  // namespace ramify::sim
