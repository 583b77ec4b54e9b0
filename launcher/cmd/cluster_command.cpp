#include "launcher/cmd/cluster_command.h"

#include <csignal>

#include "base/host_list.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/client/controller_client.h"
#include "launcher/controller/submission.h"

namespace ramify::cmd {

namespace {

// Lists of jobs have the syntax of lists of hosts. The controller can say which of a few tasks is
// unknown, but many stay one name, such as "17_[5-900000]".
std::vector<std::string> expand_jobs(std::string_view item) {
  constexpr std::uint32_t max_expanded_tasks = 1000;
  const std::size_t list = item.find("_[");
  if (list != npos && item.ends_with(']')) {
    const auto tasks = controller::parse_array(item.substr(list + 1));
    if (tasks && tasks->indexes.size() > max_expanded_tasks) return {std::string(item)};
  }
  return expand_hosts(item).value_or(std::vector{std::string(item)});
}

}  // namespace

void name_jobs(proto::JobSelection& selection, Words operands) {
  for (const std::string& operand : operands) {
    const std::vector<std::string_view> items = split_host_list(operand);
    if (items.empty()) selection.add_jobs(operand);
    for (const std::string_view item : items) {
      for (std::string& name : expand_jobs(item)) selection.add_jobs(std::move(name));
    }
  }
}

void declare_state_option(Parser& parser, std::optional<std::string>& state) {
  parser.option("--state", "DIR", read_text(state),
                "The cluster's state directory (default: $RAMIFY_CLUSTER)");
}

void declare_ssh_option(Parser& parser, std::string& arguments) {
  parser.option(
      "--ssh-args", "ARGUMENTS",
      [&](const std::string& text) {
        return shell_words(text).map([&](const std::vector<std::string>& added) {
          for (const std::string& word : added) arguments += shell_quote(word) + ' ';
        });
      },
      "Give ssh these, such as '-p 2222 -i KEY'");
}

ClusterCommand::ClusterCommand(const std::string& name, const std::string& purpose,
                               std::string operands, std::string_view manual)
    : name_("ramify " + name),
      operands_(std::move(operands)),
      parser_(name_, purpose, operands_, fmt::format("See 'man {}'.", manual)) {
  declare_state_option(parser_, state_);
}

int ClusterCommand::run(Words arguments, std::size_t min_operands, std::size_t max_operands,
                        const Body& body) {
  return finish(parser_.parse_mixed(arguments), [&](const Operands& operands) -> Result<int> {
    if (operands.size() >= min_operands && operands.size() <= max_operands) return body(operands);
    const std::string fault = operands.size() < min_operands
                                  ? "something is missing"
                                  : "unexpected " + quote(operands[max_operands]);
    return fail("{}. Write '{}', or see --help", fault, trim(name_ + " " + operands_));
  });
}

int ClusterCommand::run_with_program(Words arguments, const Body& body) {
  return finish(
      parser_.parse(arguments, fmt::format("See '{} --help'", name_)).map([](Words words) {
        return Operands(words.begin(), words.end());
      }),
      body);
}

int ClusterCommand::finish(const Result<Operands>& operands, const Body& body) {
  std::signal(SIGPIPE, SIG_IGN);  // A write to a dead controller must not kill this process.
  return parser_.finish(caller_ ? operands : fail(caller_.error()), body);
}

Result<proto::RpcResponse> call_controller(const client::StateDirectory& directory,
                                           proto::RpcRequest request) {
  return directory.endpoint().and_then([&](proto::ControllerEndpoint endpoint) {
    // A job's script should not fail because the controller is being restarted.
    using RetryPolicy = client::ControllerClient::RetryPolicy;
    const RetryPolicy outside_job =
        request.has_wait() ? RetryPolicy::once_reached : RetryPolicy::brief;
    return client::ControllerClient(std::move(endpoint), directory.allocation().empty()
                                                             ? outside_job
                                                             : RetryPolicy::endless)
        .call(std::move(request));
  });
}

Result<int> ClusterCommand::call_for_status(proto::RpcRequest request) const {
  return call(std::move(request)).map([](const proto::RpcResponse&) { return 0; });
}

}  // namespace ramify::cmd
