#pragma once

#include "launcher/client/messages.pb.h"
#include "launcher/cmd/parser.h"

// The options that make a request to the scheduler.
namespace ramify::cmd {

// Which nodes will do, and for how long.
void declare_node_options(Parser& parser, proto::ResourceRequest& request);
// Its name, and its place in the queue.
void declare_queue_options(Parser& parser, proto::Submission& submission);
// How many ranks and nodes, and what each needs. 'ramify run' has options of its own for these.
void declare_size_options(Parser& parser, proto::ResourceRequest& request);

// "4" or "2-4".
Status read_node_range(proto::ResourceRequest& request, std::string_view text);

}  // namespace ramify::cmd
