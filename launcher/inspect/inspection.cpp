#include "launcher/inspect/inspection.h"

#include "base/text.h"
#include "launcher/agent/valet.h"
#include "launcher/inspect/mpir.h"
#include "launcher/inspect/stack_report.h"
#include "launcher/process/caller.h"

namespace ramify::inspect {
namespace {

wire::Step step_of(const ramify::wire::Plan& plan) {
  wire::Step step;
  step.set_job(plan.lease().job() != 0 ? std::to_string(plan.lease().job()) : plan.job_id());
  step.set_step(plan.lease().step());
  step.set_program(users_command(plan.programs(0)).front());
  return step;
}

// A debugger must be able to reach the host, and a virtual one's name leads nowhere.
std::function<std::string(HostId)> addresses_for(const ramify::wire::Plan& plan,
                                                 const std::vector<std::string>& host_names) {
  if (plan.tree().virtual_hosts()) return [name = own_host_name()](HostId) { return name; };
  return [&host_names](HostId host) { return host_names.at(number(host)); };
}

}  // namespace

Inspection::Inspection(EventLoop& loop, Branch& branch, ramify::wire::Plan& plan,
                       const Worlds& worlds)
    : worlds_(worlds),
      step_(step_of(plan)),
      inquirer_(loop, branch),
      liaison_(loop, branch, inquirer_,
               {worlds.first().size(), addresses_for(plan, worlds.host_names()), step_.program()}),
      hatch_(loop, std::bind_front(&Inspection::answer, this)) {
  plan.set_holds_ranks(liaison_.holds_ranks());
}

void Inspection::step_failed(const Verdict& verdict) {
  if (verdict.rank && mpir::is_being_debugged()) mpir::announce_abort(verdict.message);
}

void Inspection::gather_stacks(std::function<void(const std::string&)> done) {
  wire::Inquiry inquiry;
  inquiry.set_subject(wire::Inquiry::STACKS);
  answer(inquiry, [done = std::move(done)](const wire::Answer& stacks) {
    done(std::string(trim(draw_stacks(stacks) + '\n' + describe_silence(stacks))));
  });
}

void Inspection::answer(const wire::Inquiry& inquiry, Hatch::Reply reply) {
  if (inquiry.subject() != wire::Inquiry::PROCESSES && inquiry.subject() != wire::Inquiry::STACKS) {
    reply(blank_answer());
    return;
  }
  inquirer_.ask(
      inquiry, [this, reply = std::move(reply)](wire::Findings findings, const HostSet& silent) {
        wire::Answer whole = blank_answer();
        *whole.mutable_findings() = std::move(findings);
        whole.mutable_host_names()->Add(worlds_.host_names().begin(), worlds_.host_names().end());
        store_bounds(silent, *whole.mutable_silent());
        reply(whole);
      });
}

wire::Answer Inspection::blank_answer() const {
  wire::Answer blank;
  wire::Step& step = *blank.mutable_step() = step_;
  step.set_size(worlds_.rank_count());
  step.set_age_ms(std::chrono::floor<Duration>(Clock::now() - start_).count());
  for (std::size_t spawn = 1; spawn < worlds_.count(); ++spawn)
    step.add_spawns(number(worlds_[spawn].first_rank));
  return blank;
}

}  // namespace ramify::inspect
