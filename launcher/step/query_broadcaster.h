#pragma once

#include <deque>
#include <functional>

#include "base/event_loop.h"
#include "launcher/overlay/overlay_node.h"
#include "launcher/stacks/merger.h"

namespace ramify::step {

// Sends inspection queries to every agent, one at a time, and merges the results. Each ends when
// all hosts have answered, or when nothing has come for a while.
class QueryBroadcaster {
 public:
  using Done = std::function<void(proto::QueryResult, const HostSet& silent)>;

  QueryBroadcaster(EventLoop& loop, overlay::OverlayNode& overlay)
      : overlay_(overlay), timer_(loop) {}

  void ask(proto::InspectQuery query, Done done) {
    pending_.push_back({std::move(query), std::move(done)});
    if (pending_.size() == 1) timer_.soon([this] { begin(); });
  }

  void on_result(std::string_view result) {
    proto::QueryResult page;
    if (!merger_ || !deserialize(result, page) || page.number() != number_) return;
    merger_->add(page);
    await_hosts();
  }

 private:
  static constexpr Duration silence_timeout = 5 * stacks::keepalive_interval;

  struct Pending {
    proto::InspectQuery query;
    Done done;
  };

  void begin() {
    proto::InspectQuery& query = pending_.front().query;
    query.set_number(++number_);
    asked_ = overlay_.hosts_below();
    merger_.emplace();
    proto::AgentCommand command;
    command.set_query(query.SerializeAsString());
    overlay_.broadcast(command);
    await_hosts();
  }

  void await_hosts() {
    const bool is_complete = (asked_ - merger_->answered()).empty();
    timer_.after_running(is_complete ? Duration() : silence_timeout, [this] { finish(); });
  }

  // A host that has left the tree meanwhile owes no answer.
  void finish() {
    const stacks::ResultMerger merger = *std::exchange(merger_, std::nullopt);
    const Done done = std::move(pending_.front().done);
    pending_.pop_front();
    if (!pending_.empty()) timer_.soon([this] { begin(); });
    done(merger.merged(), (asked_ & overlay_.hosts_below()) - merger.answered());
  }

  overlay::OverlayNode& overlay_;
  std::deque<Pending> pending_;
  std::uint32_t number_ = 0;
  HostSet asked_;
  std::optional<stacks::ResultMerger> merger_;  // Set while the first pending query is out.
  Timer timer_;
};

}  // namespace ramify::step
