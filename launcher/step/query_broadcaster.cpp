#include "launcher/step/query_broadcaster.h"

namespace ramify::step {
namespace {

constexpr Duration silence_timeout = 5 * stacks::keepalive_interval;

}  // namespace

void QueryBroadcaster::ask(proto::InspectQuery query, Done done) {
  pending_.push_back({std::move(query), std::move(done)});
  if (pending_.size() == 1) timer_.soon([this] { begin(); });
}

void QueryBroadcaster::begin() {
  proto::InspectQuery& query = pending_.front().query;
  query.set_number(++number_);
  asked_ = overlay_.hosts_below();
  merger_.emplace();
  proto::AgentCommand command;
  command.set_query(query.SerializeAsString());
  overlay_.broadcast(command);
  await_hosts();
}

void QueryBroadcaster::on_result(std::string_view result) {
  proto::QueryResult page;
  if (!merger_ || !deserialize(result, page) || page.number() != number_) return;
  merger_->add(page);
  await_hosts();
}

void QueryBroadcaster::await_hosts() {
  if ((asked_ - merger_->answered()).empty()) {
    timer_.soon([this] { finish(); });
  } else {
    timer_.after_running(silence_timeout, [this] { finish(); });
  }
}

// A host that has left the tree meanwhile owes no answer.
void QueryBroadcaster::finish() {
  const stacks::ResultMerger merger = *std::exchange(merger_, std::nullopt);
  const Done done = std::move(pending_.front().done);
  pending_.pop_front();
  if (!pending_.empty()) timer_.soon([this] { begin(); });
  done(merger.merged(), (asked_ & overlay_.hosts_below()) - merger.answered());
}

}  // namespace ramify::step
