#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/file.h"
#include "base/host_list.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/tables.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/hostfile.h"

namespace ramify::cmd::native {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

constexpr std::string_view config_usage = R"(Usage: ramify config check [FILE] [--json]
       ramify config detect [-H HOSTS] [-o FILE]

'check' reads a file in slurm.conf's syntax, and lists its mistakes and the keys that are ignored.
'detect' writes such a file from the hosts' hardware. See 'man ramify.conf'.
)";

std::string draw_config(std::string_view path, const sched::Config& config) {
  const sched::Inventory& inventory = config.inventory;
  std::vector<Row> partitions;
  for (const sched::Partition& partition : inventory.partitions()) {
    partitions.push_back({partition.name + (partition.is_default ? " (default)" : ""),
                          count_of(partition.nodes.size(), "node"),
                          inventory.fold(partition.nodes)});
  }
  std::string text =
      fmt::format("{} has no errors: {} in {}.\n{}", path, count_of(inventory.size(), "node"),
                  count_of(partitions.size(), "partition"), tabulate(partitions, "  "));
  for (const std::string& warning : config.warnings) text += "Warning: " + warning + '\n';
  const auto list = [&](std::string_view heading, const std::vector<sched::Setting>& settings) {
    std::vector<Row> rows;
    rows.reserve(settings.size());
    for (const sched::Setting& setting : settings)
      rows.push_back({printable(setting.key), setting.place});
    if (!rows.empty()) text += fmt::format("{}:\n{}", heading, tabulate(rows, "  "));
  };
  list("Ignored, since Ramify does not know them", config.unknown);
  list("Ignored, since Ramify has no use for them", config.ignored);
  return text;
}

std::string config_as_json(const Result<sched::Config>& config) {
  Json json{
      {"errors", config ? std::vector<std::string_view>() : words(config.error().message, "\n")},
      {"warnings", config ? config->warnings : Row()},
      {"nodes", config ? config->inventory.size() : 0},
      {"partitions", Json::array()},
      {"ignored", Json::array()},
      {"unknown", Json::array()}};
  if (config) {
    for (const sched::Partition& each : config->inventory.partitions()) {
      json["partitions"].push_back({{"name", each.name},
                                    {"nodes", config->inventory.fold(each.nodes)},
                                    {"default", each.is_default}});
    }
    for (const auto* settings : {&config->ignored, &config->unknown}) {
      for (const sched::Setting& each : *settings)
        json["ignored"].push_back({{"key", each.key}, {"place", each.place}});
    }
    for (const sched::Setting& each : config->unknown) json["unknown"].push_back(each.key);
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

int check_config(Words arguments, const spec::InvocationContext& caller) {
  std::string path(find_variable(caller.environment, client::config_variable).value_or(""));
  bool as_json = false;
  Parser parser("ramify config check", "List a configuration file's mistakes and unused keys.",
                "[FILE]", "See 'man ramify.conf'.");
  parser.option("--config", "FILE", read_text(path), "The same as FILE (default: $RAMIFY_CONFIG)");
  parser.flag("--json", as_json, "Answer in JSON");
  return parser.run(arguments, [&](Words paths) -> Result<int> {
    if (!paths.empty()) path = paths.front();
    if (path.empty() || paths.size() > 1)
      return fail("'config check' takes one file, or that of RAMIFY_CONFIG");
    const auto config = client::load_config(path);
    if (!config && !as_json) return fail(config.error());
    const int printed = print(as_json ? config_as_json(config) : draw_config(path, *config));
    return config ? printed : status::own_failure;
  });
}

// Asks each host for its hardware, and returns the text of a configuration file.
Result<std::string> describe_hosts(std::vector<spec::Node> hosts,
                                   const spec::InvocationContext& caller) {
  if (hosts.empty()) hosts.push_back({spec::usable_host_name(caller.host_name)});
  resources::HeldAllocation anywhere;
  const auto hardware = resources::query_hosts(anywhere, hosts, "detect-hardware", caller);
  if (!hardware) return fail("nothing was written, since {}", hardware.error().message);

  std::string text;
  std::vector<std::string> alike;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    alike.push_back(hosts[i].name);
    if (i + 1 < hosts.size() && (*hardware)[i + 1] == (*hardware)[i]) continue;
    text += fmt::format("NodeName={} {}\n", fold_hosts(std::exchange(alike, {})), (*hardware)[i]);
  }
  return text + "PartitionName=all Nodes=ALL Default=YES\n";
}

int detect_config(Words arguments, const spec::InvocationContext& caller) {
  spec::HostTable table;
  std::optional<std::string> output;
  Parser parser("ramify config detect", "Write a configuration file from the hosts' hardware.", "",
                "See 'man ramify.conf'.");
  parser.option("-H,--hosts", "LIST", std::bind_front(&spec::HostTable::add_list, &table),
                "Such as n[01-04] (default: this machine)");
  parser.option("--hostfile", "FILE", std::bind_front(&spec::HostTable::add_file, &table),
                "In the syntax of Open MPI, Hydra or PBS");
  parser.option("-o,--output", "FILE", read_text(output), "In place of standard output");
  return parser.run(arguments, [&](Words operands) -> Result<int> {
    if (!operands.empty())
      return fail("unexpected {}. Name hosts with -H, and the file with -o", quote(operands[0]));
    if (output && std::filesystem::exists(*output))
      return fail("{} exists. Remove it, or choose another name", quote(*output));
    const auto text = describe_hosts(table.hosts(), caller);
    if (!text || !output) return text.map(print);
    const Status written =
        replace_file(*output, *text, 0666 & ~caller.attributes.umask.value_or(0));
    if (!written) return fail("cannot write {}: {}", quote(*output), written.error().message);
    return 0;
  });
}

}  // namespace

int config_command(Words arguments) {
  const std::string_view verb = arguments.empty() ? "" : std::string_view(arguments.front());
  if (verb == "--help" || verb == "-h") return print(config_usage);
  if (verb != "check" && verb != "detect")
    return print_error({"write 'ramify config check FILE' or 'ramify config detect -H HOSTS'"});
  const auto caller = spec::InvocationContext::capture();
  if (!caller) return print_error(caller.error());
  return (verb == "check" ? check_config : detect_config)(arguments.subspan(1), *caller);
}

int detect_command(Words) {
  const auto node = client::detect_this_node("");
  return node ? resources::print_host_reply(sched::describe_hardware(*node))
              : print_error(node.error());
}

}  // namespace ramify::cmd::native
