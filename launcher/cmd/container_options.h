#pragma once

#include "launcher/cmd/parser.h"
#include "launcher/spec/messages.pb.h"

// The options --container and --mount, of 'ramify run' and mpirun.
namespace ramify::cmd {

// These two read one occurrence of each.
Status set_container_image(proto::RankOptions& options, std::string_view image);
Status add_container_mount(proto::RankOptions& options, std::string_view mount);
Status check_container(const proto::RankOptions& options);

void declare_container_options(Parser& parser, proto::RankOptions& options);

}  // namespace ramify::cmd
