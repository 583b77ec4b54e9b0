#include "launcher/agent/query_reducer.h"

namespace ramify::agent {

QueryReducer::QueryReducer(EventLoop& loop, overlay::OverlayNode& overlay, HostId self,
                           std::uint32_t query)
    : overlay_(overlay), query_(query), awaited_(overlay.hosts_below()), send_timer_(loop) {
  awaited_.insert(self);
  schedule_send();
}

void QueryReducer::add(const proto::QueryResult& result) {
  if (!unsent_) unsent_.emplace();
  unsent_->add(result);
  awaited_ = awaited_ - load_ranges<HostId>(result.answered_hosts());
  if (awaited_.empty() || !send_timer_.pending()) send();
}

void QueryReducer::send() {
  for (const proto::QueryResult& page : unsent_->pages(query_)) {
    proto::AgentReport report;
    report.set_query_result(page.SerializeAsString());
    overlay_.report(report);
  }
  unsent_.reset();
  awaited_.empty() ? send_timer_.cancel() : schedule_send();
}

void QueryReducer::schedule_send() {
  send_timer_.after(keepalive_interval, [this] {
    if (unsent_) send();
  });
}

}  // namespace ramify::agent
