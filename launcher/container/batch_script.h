#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "launcher/spec/container.pb.h"

// Runs a batch script in a container, as pyxis does.
namespace ramify::container {

// Makes Ramify the script's interpreter, and tells it the rest in the job's variables.
void redirect_script(std::string& text, const proto::Container& options,
                     std::vector<std::string>& environment);

// 'ramify batch-container SCRIPT ARGUMENT...' starts the container, and becomes the script's own
// interpreter in it.
int run_batch_script(Words arguments);

}  // namespace ramify::container
