#include "launcher/step/inspect_server.h"

#include "base/text.h"
#include "launcher/stacks/report.h"

namespace ramify::step {

InspectServer::InspectServer(EventLoop& loop, overlay::OverlayNode& overlay,
                             proto::LaunchPlan& plan, const Worlds& worlds)
    : worlds_(worlds),
      broadcaster_(loop, overlay),
      proctable_(loop, overlay, broadcaster_, worlds.first(), plan),
      control_socket_(loop, std::bind_front(&InspectServer::on_query, this)) {
  const proto::StepCredential& credential = plan.credential();
  step_.set_job(credential.job() != 0 ? std::to_string(credential.job()) : plan.job_id());
  step_.set_step(credential.step());
  step_.set_program(plan.programs(0).command(0));
  plan.set_holds_ranks(proctable_.holds_ranks());
}

void InspectServer::gather_stacks(std::function<void(const std::string&)> done) {
  proto::InspectQuery query;
  query.set_subject(proto::InspectQuery::STACKS);
  on_query(query, [done = std::move(done)](const proto::InspectResponse& stacks) {
    done(std::string(
        trim(stacks::draw_stacks(stacks) + '\n' + stacks::describe_silent_hosts(stacks))));
  });
}

void InspectServer::on_query(const proto::InspectQuery& query, ControlSocket::Reply reply) {
  if (query.subject() != proto::InspectQuery::PROCESSES &&
      query.subject() != proto::InspectQuery::STACKS) {
    reply(empty_response());
    return;
  }
  broadcaster_.ask(query, [this, reply = std::move(reply)](proto::QueryResult result,
                                                           const HostSet& silent) {
    proto::InspectResponse response = empty_response();
    *response.mutable_result() = std::move(result);
    response.mutable_host_names()->Add(worlds_.host_names().begin(), worlds_.host_names().end());
    store_ranges(silent, *response.mutable_silent_hosts());
    reply(response);
  });
}

proto::InspectResponse InspectServer::empty_response() const {
  proto::InspectResponse response;
  proto::StepSummary& step = *response.mutable_step() = step_;
  step.set_size(worlds_.rank_count());
  step.set_age_ms(std::chrono::floor<Duration>(Clock::now() - start_).count());
  for (std::size_t spawn = 1; spawn < worlds_.count(); ++spawn)
    step.add_spawns(number(worlds_[spawn].first_rank));
  return response;
}

}  // namespace ramify::step
