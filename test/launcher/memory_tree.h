#pragma once

#include <deque>
#include <map>
#include <memory>
#include <random>
#include <set>

#include "launcher/overlay/overlay_node.h"
#include "test/support.h"
#include "tree/shape.h"

namespace ramify::overlay {

// A whole tree of the product's own Branches, joined in memory. A seed decides in which order the
// hosts start and the frames arrive.
class MemoryTree {
 public:
  MemoryTree(std::uint32_t hosts, std::uint32_t fanout, unsigned seed) : random_(seed) {
    plan_.mutable_plan()->mutable_tree()->set_fanout(fanout);
    add_node(std::nullopt, {0, hosts});
  }

  OverlayNode& launcher() { return *nodes_.at(std::nullopt); }
  OverlayNode& host(std::uint32_t host) { return *nodes_.at(HostId{host}); }
  proto::LaunchPlan& plan() { return *plan_.mutable_plan(); }

  void launch() {
    launcher().broadcast(plan_);
    run();
  }

  void run() {
    while (step()) {
    }
  }

  // Makes one thing happen, if anything can.
  bool step() {
    if (!starts_.empty() && random_() % 4 == 0) return start_one();
    const std::size_t first = random_();
    for (std::size_t i = 0; i < wires_.size(); ++i) {
      if (carry_frame(wires_[(first + i) % wires_.size()])) return true;
    }
    return start_one();
  }

  void cut_off(std::uint32_t lost) {
    const auto wire = std::ranges::find(wires_, &host(lost), &Wire::receiver);
    const Wire down = *wire;
    std::erase_if(wires_, [&](const Wire& any) {
      return any.sender == down.receiver || any.receiver == down.receiver;
    });
    down.sender->on_child_lost(down.out, "cut off");
    down.sender->on_loss_explained(down.out, "its cable was cut");
  }

  // Nobody is told.
  void silence(std::uint32_t silent) {
    std::erase_if(wires_, [&](const Wire& any) {
      return any.sender == &host(silent) || any.receiver == &host(silent);
    });
  }

  void pass_deadlines() {
    run();
    for (const auto& [self, acked] : std::exchange(deadlines_, {}))
      nodes_.at(self)->on_ack_timeout(acked);
    run();
  }

  std::set<std::uint32_t> only_launcher_reaches;
  std::set<std::uint32_t> nobody_reaches;
  std::function<void(HostId)> on_plan = [](HostId) {};

  std::size_t bytes_carried = 0;
  std::set<SubtreeState> reached;
  std::vector<proto::AgentReport> reports;
  std::deque<tree::net::CreditedMessage> output;
  std::map<HostId, std::string> input;
  std::map<HostId, std::vector<std::string>> messages;

 private:
  struct Wire {
    OverlayNode* sender;
    tree::Neighbour out;
    OverlayNode* receiver;
    tree::Neighbour in;
  };
  struct Start {
    std::optional<HostId> parent;
    tree::Neighbour id;
    Range subtree;
  };

  OverlayNode& add_node(std::optional<HostId> self, Range descendants) {
    OverlayNode::Actions actions{
        .on_command =
            [this, self](const proto::AgentCommand& command) {
              if (self && command.has_plan()) on_plan(*self);
            },
        .start_child = [this, self](tree::Neighbour id,
                                    Range subtree) { starts_.push_back({self, id, subtree}); },
        .cancel_child =
            [this, self](tree::Neighbour id) {
              std::erase_if(starts_,
                            [&](const Start& s) { return s.parent == self && s.id == id; });
            },
        .set_deadline = [this, self](OverlayNode::AckedCommand acked,
                                     Duration) { deadlines_.emplace(self, acked); },

        .on_message =
            [this, self](HostId, std::string text) {
              messages[self.value_or(tree::root_address)].push_back(std::move(text));
            },
        .on_input =
            [this, self](const tree::net::CreditedMessage& block) {
              input[*self] += block.bytes.view();
            },
        .on_report = [this](const proto::AgentReport& report) { reports.push_back(report); },
        .on_output = [this](
                         tree::net::Stream,
                         tree::net::CreditedMessage piece) { output.push_back(std::move(piece)); },
        .on_state = [this](SubtreeState state) { note(state); },
    };
    return *(nodes_[self] = std::make_unique<OverlayNode>(self, descendants, std::move(actions)));
  }

  void note(SubtreeState state) {
    EXPECT_TRUE(reached.insert(state).second) << "a milestone was reached twice";
    if (state != SubtreeState::linked) return;
    proto::AgentCommand command;
    command.mutable_tree_complete();
    launcher().broadcast(command);
  }

  bool start_one() {
    if (starts_.empty()) return false;
    std::swap(starts_[random_() % starts_.size()], starts_.back());
    const Start start = starts_.back();
    starts_.pop_back();

    OverlayNode& parent = *nodes_.at(start.parent);
    const std::uint32_t root = start.subtree.first;
    if (nobody_reaches.contains(root) || (start.parent && only_launcher_reaches.contains(root))) {
      parent.on_child_not_started(start.id, {"no route"});
      return true;
    }
    OverlayNode& child = add_node(HostId{root}, tree::below_root(start.subtree));
    wires_.push_back({&parent, start.id, &child, tree::Neighbour::parent});
    wires_.push_back({&child, tree::Neighbour::parent, &parent, start.id});
    parent.on_child_linked(start.id, false);
    return true;
  }

  bool carry_frame(Wire wire) {
    const auto frame = wire.sender->mux(wire.out).next_frame();
    if (!frame) return false;
    bytes_carried += frame->payload.size();
    wire.sender->on_frames_sent();
    if (auto delivery = wire.receiver->mux(wire.in).receive(*frame).value()) {
      EXPECT_EQ(error_of(wire.receiver->receive(wire.in, std::move(*delivery))), "no error");
    }
    return true;
  }

  std::mt19937 random_;
  proto::AgentCommand plan_;
  std::map<std::optional<HostId>, std::unique_ptr<OverlayNode>> nodes_;
  std::vector<Wire> wires_;
  std::vector<Start> starts_;
  std::set<std::pair<std::optional<HostId>, OverlayNode::AckedCommand>> deadlines_;
};

}  // namespace ramify::overlay
