#include "launcher/cmd/doctor/command_builder.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::cmd::doctor {
namespace {

void append(Command& command, const Command& more) {
  command.insert(command.end(), more.begin(), more.end());
}

// Adds an option such as "-H n[1-3]:8" for each run of hosts with equally many ranks and one port.
void append_hosts(Command& command, const TestRun& test, const CommandBuilder& commands) {
  const auto port_of = [&](const std::string& host) {
    return commands.ssh_ports.contains(host) ? commands.ssh_ports.at(host) : 0;
  };
  std::vector<std::string> alike;
  for (std::size_t i = 0; i < test.host_ranks.size(); ++i) {
    const auto& [host, ranks] = test.host_ranks[i];
    alike.push_back(commands.addresses.contains(host) ? commands.addresses.at(host) : host);
    if (i + 1 < test.host_ranks.size()) {
      const auto& [next, next_ranks] = test.host_ranks[i + 1];
      if (next_ranks == ranks && port_of(next) == port_of(host)) continue;
    }
    const std::string folded = fold_hosts(std::exchange(alike, {}));
    std::vector<std::string> entries;
    for (const std::string_view entry : split_host_list(folded))
      entries.push_back(is_ipv6_address(entry) ? fmt::format("[{}]:{}", entry, ranks)
                                               : fmt::format("{}:{}", entry, ranks));
    if (port_of(host) != 0) entries.push_back(fmt::format("port={}", port_of(host)));
    append(command, {"-H", join(entries, ",")});
  }
}

Command ranks_command(const TestRun& test, const CommandBuilder& commands) {
  Command command;
  if (const std::string_view probe = info_of(test.layer).probe; !probe.empty())
    command = {commands.executable, "probe", std::string(probe)};
  if (test.sends_program) {
    append(command, {commands.executable, "probe", "exec-stdin"});
  } else if (runs_program(test.layer)) {
    append(command, commands.program);
  } else if (test.layer == Layer::facts && !commands.program.empty()) {
    const std::string& name = commands.program.front();
    command.push_back(name.find('/') == npos ? name : (commands.directory / name).string());
  }
  return command.empty() ? Command{"true"} : command;
}

std::string quote_if_needed(const std::string& word) {
  const bool is_plain = !word.empty() && std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) || std::string_view("+,-./:=@_").find(static_cast<char>(c)) != npos;
  });
  return is_plain ? word : shell_quote(word);
}

}  // namespace

Command CommandBuilder::command(const TestRun& test, const Command& options) const {
  Command all{executable, "run"};
  if (hosts_are_virtual) all.emplace_back("--virtual-hosts");
  append_hosts(all, test, *this);
  append(all, {"-n", std::to_string(test.ranks())});
  append(all, options);
  for (const std::string& variable : test.variables) append(all, {"-x", variable});
  if (test.sends_program) append(all, {"--input", "all"});

  // Other hosts need not have the caller's directory, unless the caller's program is to run there.
  if (program_is_hello || !runs_program(test.layer)) append(all, {"-D", "/"});

  const Command ranks = ranks_command(test, *this);
  if (std::ranges::count(ranks, ":") > 0) all.emplace_back("--literal");
  if (ranks.front().starts_with('-')) all.emplace_back("--");
  append(all, ranks);
  return all;
}

std::optional<std::string> CommandBuilder::input(const TestRun& test) const {
  return test.sends_program ? std::optional(program.front()) : std::nullopt;
}

std::string CommandBuilder::line(const TestRun& test, const Command& options) const {
  Command quoted = command(test, options);
  std::ranges::transform(quoted, quoted.begin(), quote_if_needed);
  if (const auto file = input(test)) quoted.push_back("<" + quote_if_needed(*file));
  return join(quoted, " ");
}

}  // namespace ramify::cmd::doctor
