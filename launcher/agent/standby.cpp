#include "launcher/agent/standby.h"

#include <csignal>

#include "launcher/agent/keeper.h"
#include "tree/net/tcp.h"

namespace ramify::agent {

Standby::Standby(EventLoop& loop, os::Signals& signals, const HostPlan& plan,
                 overlay::OverlayNode& overlay, const std::optional<std::string>& address)
    : signals_(signals), overlay_(overlay) {
  Fd socket = address ? tree::net::listen_on_all_addresses() : Fd();
  if (!address || !socket) return;
  listener_.emplace(loop, std::move(socket),
                    tree::net::to_secret(plan.launch.tree().standby_secret()),
                    std::bind_front(&Standby::on_request, this));
  proto::AgentReport report;
  report.mutable_standby()->set_node(plan.host_name());
  report.mutable_standby()->set_address(*address);
  report.mutable_standby()->set_port(listener_->port());
  overlay_.report(report);
}

void Standby::on_command(const proto::AgentCommand& command) {
  if (command.has_end_with_signal()) end(command.end_with_signal());
}

// A keeper that is killed would leave its step's processes behind.
void Standby::end(int /*signal*/) {
  is_ending_ = true;
  listener_.reset();
  for (const pid_t keeper : keepers_) kill(keeper, SIGTERM);
  report_if_clean();
}

Status Standby::on_request(const proto::LaunchRequest& request, const Fd& connection) {
  if (Status admitted = overlay::admit(request, seen_); !admitted) return admitted;
  const auto bootstrap = tree::net::decode_bootstrap_request(request.bootstrap());
  if (!bootstrap) return fail(bootstrap.error());
  return fork_keeper(connection, connection, [&] { return supervise_agent(*bootstrap); })
      .map([this](pid_t keeper) {
        keepers_.insert(keeper);
        signals_.on_exit(keeper, [this, keeper](int, const rusage&) {
          keepers_.erase(keeper);
          report_if_clean();
        });
      });
}

void Standby::report_if_clean() {
  if (is_ending_ && keepers_.empty()) overlay_.reach(overlay::SubtreeState::clean);
}

}  // namespace ramify::agent
