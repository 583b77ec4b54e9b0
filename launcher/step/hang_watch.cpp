#include "launcher/step/hang_watch.h"

#include "base/text.h"
#include "launcher/stacks/hang_report.h"

namespace ramify::step {

HangWatch::HangWatch(EventLoop& loop, InspectServer& inspection, const Worlds& /*worlds*/,
                     Duration timeout, const Actions& actions)  // NOLINT(modernize-pass-by-value)
    : inspection_(inspection),
      timeout_(timeout),
      actions_(actions),
      schedule_(timeout, Clock::now()),
      timer_(loop) {
  query_when_due();
}

// Output only moves the time of the next query. The timer notices that when it expires.
void HangWatch::query_when_due() {
  if (actions_.reader_is_behind()) on_progress();
  if (Clock::now() < schedule_.next_query()) {
    timer_.at(schedule_.next_query(), [this] { query_when_due(); });
  } else {
    ask(schedule_.begin_query(Clock::now()), &HangWatch::on_answer);
  }
}

void HangWatch::ask(const proto::InspectQuery& query, Handler handler) {
  inspection_.enqueue(query,
                      [this, handler, alive = std::weak_ptr(lifetime_)](const auto& response) {
                        if (!alive.expired()) (this->*handler)(response);
                      });
}

void HangWatch::on_answer(const proto::InspectResponse& answer) {
  schedule_.on_answer(answer, Clock::now());
  const std::string& untraced = answer.result().progress().untraced();
  if (!untraced.empty() && !std::exchange(has_warned_, true)) {
    actions_.print("--hang-timeout will miss a hang in which MPI spins, since it has no stack of " +
                   printable(untraced));
  }
  if (!schedule_.is_hung()) {
    query_when_due();
    return;
  }
  proto::InspectQuery query;
  query.set_subject(proto::InspectQuery::STACKS);
  query.set_python_children(true);
  ask(query, &HangWatch::on_stacks);
}

void HangWatch::on_stacks(const proto::InspectResponse& response) {
  if (!schedule_.is_hung()) {
    query_when_due();
    return;
  }
  const stacks::HangReport report = stacks::explain_hang(response, timeout_);
  if (!report.stacks.empty()) actions_.print("the stacks at the hang:\n" + report.stacks);
  actions_.fail(report.result);
}

}  // namespace ramify::step
