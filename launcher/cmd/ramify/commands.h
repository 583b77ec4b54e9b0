#pragma once

#include "base/text.h"

// Each takes the words after its name, and returns the status.
namespace ramify::cmd::native {

int run_command(Words arguments);
int farm_command(Words arguments);
int ps_command(Words arguments);
int stacks_command(Words arguments);
int config_command(Words arguments);
int cache_command(Words arguments);

int up_command(Words arguments);
int down_command(Words arguments);
int reload_command(Words arguments);
int backup_command(Words arguments);

int submit_command(Words arguments);
int alloc_command(Words arguments);
int bcast_command(Words arguments);

int jobs_command(Words arguments);
int nodes_command(Words arguments);
int explain_command(Words arguments);
int log_command(Words arguments);
int usage_command(Words arguments);
int prune_command(Words arguments);

int cancel_command(Words arguments);
int wait_command(Words arguments);
int hold_command(Words arguments);
int release_command(Words arguments);
int drain_command(Words arguments);
int resume_command(Words arguments);
int reserve_command(Words arguments);
int adopt_command(Words arguments);

// This runs as the ranks of 'config detect'.
int detect_command(Words arguments);

}  // namespace ramify::cmd::native
