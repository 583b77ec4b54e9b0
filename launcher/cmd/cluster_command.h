#pragma once

#include "launcher/client/state_directory.h"
#include "launcher/cmd/parser.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd {

// Makes one RPC to the controller of the cluster in `directory`.
Result<proto::RpcResponse> call_controller(const client::StateDirectory& directory,
                                           proto::RpcRequest request);

// The frame of a command that talks to a cluster's controller: its parser, --state, and the RPC.
class ClusterCommand {
 public:
  using Operands = Parser::Operands;
  using Body = Parser::Body;
  static constexpr std::size_t any_number = npos;

  // `manual` names the man page.
  ClusterCommand(const std::string& name, const std::string& purpose, std::string operands,
                 std::string_view manual = "ramify-queue");

  Parser& parser() { return parser_; }

  // These two handle --help and errors, and return the command's status.
  int run(Words arguments, std::size_t min_operands, std::size_t max_operands, const Body& body);
  // The options end at the first operand, which begins a program's command line.
  int run_with_program(Words arguments, const Body& body);

  // The body may call these.
  spec::InvocationContext& caller() { return *caller_; }
  client::StateDirectory directory() const { return {state_, caller_->environment}; }
  Result<proto::RpcResponse> call(proto::RpcRequest request) const {
    return call_controller(directory(), std::move(request));
  }
  // Makes a call whose response is empty, and returns the exit status 0.
  Result<int> call_for_status(proto::RpcRequest request) const;

 private:
  int finish(const Result<Operands>& operands, const Body& body);

  std::string name_;
  std::string operands_;
  Parser parser_;
  Result<spec::InvocationContext> caller_ = spec::InvocationContext::capture();
  std::optional<std::string> state_;
};

// Adds job ids and lists of them, such as "17,18" and "17_[3-5]".
void name_jobs(proto::JobSelection& selection, Words operands);
void declare_state_option(Parser& parser, std::optional<std::string>& state);
// `arguments` gets the text for spec::add_ssh_arguments.
void declare_ssh_option(Parser& parser, std::string& arguments);

}  // namespace ramify::cmd
