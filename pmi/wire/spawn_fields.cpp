#include "pmi/wire/spawn_fields.h"

#include <map>

#include "base/text.h"

namespace ramify::pmi::wire {
namespace {

// Clients differ in whether they count from 0 or 1, and in where they put the count.
std::map<std::uint32_t, std::string_view> numbered(std::span<const Field> fields,
                                                   std::string_view prefix) {
  std::map<std::uint32_t, std::string_view> values;
  for (const auto& [name, value] : fields) {
    if (!name.starts_with(prefix)) continue;
    if (const auto index = parse_number<std::uint32_t>(name.substr(prefix.size())))
      values[*index] = value;
  }
  return values;
}

}  // namespace

Status read_spawn(std::span<const Field> fields, const SpawnFieldNames& names,
                  proto::LauncherRequest::Spawn& spawn) {
  const Request request{.fields = {fields.begin(), fields.end()}};
  if (Status complete = request.require({names.program, names.ranks}); !complete) return complete;
  const auto ranks = parse_number<std::uint32_t>(trim(request[names.ranks]));
  if (!ranks) return fail("{} is not a number of ranks", quote(request[names.ranks]));

  proto::LauncherRequest::Spawn::Program& program = *spawn.add_programs();
  program.set_ranks(*ranks);
  program.add_command(std::string(request[names.program]));
  for (const auto& [index, argument] : numbered(fields, names.argument))
    program.add_command(std::string(argument));

  auto values = numbered(fields, names.inherited_value);
  for (const auto& [index, key] : numbered(fields, names.inherited_key)) {
    proto::KeyValue& name = *spawn.add_inherited();
    name.set_key(std::string(key));
    name.set_value(std::string(values[index]));
  }
  values = numbered(fields, names.info_value);
  for (const auto& [index, key] : numbered(fields, names.info_key)) {
    if (Status followed = apply_info_key(key, values[index], program); !followed) return followed;
  }
  return {};
}

}  // namespace ramify::pmi::wire
