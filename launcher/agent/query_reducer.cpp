#include "launcher/agent/query_reducer.h"

namespace ramify::agent {

QueryReducer::QueryReducer(EventLoop& loop, overlay::OverlayNode& overlay, HostId self,
                           const proto::InspectQuery& query)
    : overlay_(overlay),
      self_(self),
      query_(query),
      awaited_(overlay.hosts_below()),
      send_timer_(loop) {
  awaited_.insert(self);
  send_timer_.after(keepalive_interval, [this] { send(); });
}

void QueryReducer::add(const proto::QueryResult& result) {
  if (!unsent_) unsent_.emplace();
  unsent_->add(result);
  awaited_ = awaited_ - load_ranges<HostId>(result.answered_hosts());
  if (awaited_.empty() || !send_timer_.pending()) send();
}

// Tracing may take long, so meanwhile even an empty page is sent, to show that the host is alive.
void QueryReducer::send() {
  if (!unsent_ && query_.subject() == proto::InspectQuery::STACKS && awaits(self_))
    unsent_.emplace();
  if (!unsent_) return;
  for (const proto::QueryResult& page : unsent_->pages(query_.number())) {
    proto::AgentReport report;
    report.set_query_result(page.SerializeAsString());
    overlay_.report(report);
  }
  unsent_.reset();
  send_timer_.after(keepalive_interval, [this] { send(); });
}

}  // namespace ramify::agent
