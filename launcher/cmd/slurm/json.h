#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "launcher/cmd/slurm/job_state.h"

// The frame and the value shapes of --json, as Slurm 24.11's data_parser/v0.0.42 writes them.
namespace ramify::cmd::slurm {

using Json = nlohmann::ordered_json;

// These give {"set": ..., "infinite": ..., "number": ...}.
Json json_number(std::optional<std::int64_t> number);
Json json_infinite();
Json json_if_set(std::uint64_t number);       // 0 is not set.
Json json_ceiling(std::uint64_t number);      // 0 is infinite.
Json json_time(std::int64_t stored);          // Seconds since 1970, with 0 for never.
Json json_limit(std::uint64_t milliseconds);  // Minutes. 0 is infinite.

Json json_exit_code(ExitCode exit);

// Gives each of the keys, which blanks separate, the same value.
void set_keys(Json& object, std::string_view keys, const Json& value);
// A body for print_json that holds one list, and the time at which it was made.
Json json_list(const char* key, Json items, sched::Time now);

// Checks the value of --json, which may name a version of the format.
Status check_data_parser(std::string_view name);

// Adds "meta", "errors" and "warnings" to `body`.
Json with_meta(Json body, std::string_view command);
std::string format_json(const Json& json);
// Prints `body` with those three, and returns the exit status.
Result<int> print_json(Json body, std::string_view command);

}  // namespace ramify::cmd::slurm
