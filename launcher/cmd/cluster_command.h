#pragma once

#include "launcher/client/state_directory.h"
#include "launcher/cmd/parser.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd {

Result<proto::RpcResponse> call_controller(const client::StateDirectory& directory,
                                           proto::RpcRequest request);

// What the commands that talk to a cluster have in common.
class ClusterCommand {
 public:
  using Operands = std::vector<std::string>;
  using Body = std::function<Result<int>(const Operands&)>;
  static constexpr std::size_t any_number = npos;

  // `manual` names the man page.
  ClusterCommand(const std::string& name, const std::string& purpose, std::string operands,
                 std::string_view manual = "ramify-queue");

  Parser& parser() { return parser_; }

  // Both deal with --help and errors, and return the command's status.
  int run(Words arguments, std::size_t min_operands, std::size_t max_operands, const Body& body);
  // The options end where the operands, which are a program's words, begin.
  int run_with_program(Words arguments, const Body& body);

  // These are for the body.
  spec::InvocationContext& caller() { return *caller_; }
  client::StateDirectory directory() const { return {state_, caller_->environment}; }
  Result<proto::RpcResponse> call(proto::RpcRequest request) const {
    return call_controller(directory(), std::move(request));
  }
  // For a call whose answer says nothing.
  Result<int> call_for_status(proto::RpcRequest request) const;

 private:
  int finish(const Result<Operands>& operands, const Body& body);

  std::string name_;
  std::string operands_;
  Parser parser_;
  Result<spec::InvocationContext> caller_ = spec::InvocationContext::capture();
  std::optional<std::string> state_;
};

void name_jobs(proto::JobSelection& selection, Words operands);
void declare_state_option(Parser& parser, std::optional<std::string>& state);

}  // namespace ramify::cmd
