#pragma once

#include "launcher/cmd/parser.h"
#include "launcher/spec/job_spec.h"

// The options that 'ramify run', 'submit' and 'alloc' share. They fill in the resources of a
// JobSpec.
namespace ramify::cmd {

inline constexpr std::uint32_t max_gpus_per_rank = 1024;

// A message's fields have setters, where the parser's own readers want variables.
template <class Message, class Value, class Parse>
Parser::Reader read_field(Message& message, void (Message::*set)(Value), Parse parse) {
  return [&message, set, parse](const std::string& text) {
    return parse(text).map([&](auto value) { (message.*set)(static_cast<Value>(value)); });
  };
}

template <class Choice>
auto one_of(std::map<std::string, Choice> choices) {
  return [choices](std::string_view text) { return parse_choice(text, choices); };
}

inline auto count_up_to(std::uint32_t max) {
  return [max](std::string_view text) { return parse_count(text, max); };
}

// "4" or "2-4".
Status read_node_range(proto::ResourceRequest& request, std::string_view text);

// This option stands apart, since 'ramify run' takes it for each program.
void declare_ranks_option(Parser& parser, Parser::Reader read, const std::string& help);
// Which nodes will do and for how long, and the place in the queue.
void declare_job_options(Parser& parser, spec::Resources& resources);
// Those, and the size.
void declare_resource_options(Parser& parser, spec::Resources& resources);

}  // namespace ramify::cmd
