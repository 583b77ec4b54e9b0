#include "launcher/cmd/slurm/json.h"

#include <chrono>
#include <string>
#include <utility>

#include "base/text.h"
#include "base/version.h"
#include "launcher/cmd/option_table.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

constexpr std::string_view data_parser_name = "data_parser/v0.0.42";

Json json_meta(std::string_view command) {
  const auto parts = split(imitated_release, '.');
  return {{"plugin",
           {{"type", ""},
            {"name", fmt::format("Ramify {}", version())},
            {"data_parser", data_parser_name},
            {"accounting_storage", ""}}},
          {"client", {{"source", ""}, {"user", own_user_name()}, {"group", own_group_name()}}},
          {"command", Json::array({command})},
          {"slurm",
           {{"version", {{"major", parts.at(0)}, {"micro", parts.at(2)}, {"minor", parts.at(1)}}},
            {"release", imitated_release},
            {"cluster", spec::ramify_cluster_name}}}};
}

}  // namespace

Json json_number(std::optional<std::int64_t> number) {
  return {{"set", number.has_value()}, {"infinite", false}, {"number", number.value_or(0)}};
}

Json json_infinite() { return {{"set", false}, {"infinite", true}, {"number", 0}}; }

Json json_if_set(std::uint64_t number) {
  return number > 0 ? json_number(number) : json_number({});
}

Json json_ceiling(std::uint64_t number) {
  return number > 0 ? json_number(number) : json_infinite();
}

Json json_time(std::int64_t stored) { return json_number(stored / 1000); }

Json json_limit(std::uint64_t milliseconds) {
  if (milliseconds == 0) return json_infinite();
  return json_number(std::chrono::ceil<std::chrono::minutes>(Duration(milliseconds)).count());
}

Json json_exit_code(ExitCode exit) {
  if (exit.signal != 0) {
    const std::string name = signal_name(exit.signal);
    return {{"status", Json::array({"SIGNALED"})},
            {"return_code", json_number(std::nullopt)},
            {"signal",
             {{"id", json_number(exit.signal)},
              {"name", name.starts_with("SIG") ? name.substr(3) : std::to_string(exit.signal)}}}};
  }
  return {{"status", Json::array({exit.code == 0 ? "SUCCESS" : "ERROR"})},
          {"return_code", json_number(exit.code)},
          {"signal", {{"id", json_number(std::nullopt)}, {"name", ""}}}};
}

void set_keys(Json& object, std::string_view keys, const Json& value) {
  for (const std::string_view key : words(keys)) object[std::string(key)] = value;
}

Json json_list(const char* key, Json items, sched::Time now) {
  return {{key, std::move(items)}, {"last_update", json_time(client::store_time(now))}};
}

Status check_data_parser(std::string_view name) {
  // A tool may name any version that Slurm 24.11 has, and gets the same keys.
  for (const std::string_view known : {"v0.0.40", "v0.0.41", "v0.0.42"}) {
    if (name.empty() || name == "latest" || name.ends_with(known)) return {};
  }
  return fail("Ramify writes {}, and not {}. Leave out the value", data_parser_name, quote(name));
}

Json with_meta(Json body, std::string_view command) {
  body["meta"] = json_meta(command);
  body["errors"] = Json::array();
  body["warnings"] = Json::array();
  return body;
}

// Only ASCII is written, so that no character of a user's text can control a terminal.
std::string format_json(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace);
}

Result<int> print_json(Json body, std::string_view command) {
  return print(format_json(with_meta(std::move(body), command)) + '\n');
}

}  // namespace ramify::cmd::slurm
