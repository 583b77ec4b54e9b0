// Translates the options of PBS's qsub and LSF's bsub into those of sbatch.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>

#include "base/environment.h"
#include "base/layout.h"
#include "launcher/cmd/slurm/directives.h"

namespace ramify::cmd::slurm {
namespace {

// Another manager's name for something, and the option of sbatch. An empty one is harmless to drop.
using Counterparts = std::map<std::string_view, std::string_view>;

void add_option(Translation& line, std::string_view name, const auto& value) {
  if (!name.empty()) line.options.push_back(fmt::format("--{}={}", name, value));
}

std::string_view value_after_name(std::string_view entry) {
  return entry.substr(std::min(entry.size(), variable_name(entry).size() + 1));
}

// Torque's "nodes=2:ppn=4:gpus=1:ib" or "nodes=n1:ppn=4+n2:ppn=4".
Status add_torque_nodes(Translation& line, std::string_view text) {
  std::uint64_t nodes = 0;
  std::uint64_t tasks = 0;
  Strings hosts;
  for (const std::string_view chunk : words(text, "+")) {
    const auto fields = split(chunk, ':');
    const auto count = parse_number<std::uint32_t>(fields.front());
    if (!count) hosts.emplace_back(fields.front());
    nodes += count.value_or(1);
    for (const std::string_view field : std::span(fields).subspan(1)) {
      if (field.starts_with("ppn=")) {
        const auto each = parse_count(value_after_name(field), max_ranks_per_host);
        if (!each) return fail("ppn: {}", each.error().message);
        tasks += std::uint64_t{*each} * count.value_or(1);
      } else if (field.starts_with("gpus=")) {
        add_option(line, "gpus-per-node", value_after_name(field));
      } else {
        line.left_out.emplace_back(field);
      }
    }
  }
  add_option(line, "nodes", nodes);
  if (tasks > 0) add_option(line, "ntasks", tasks);
  if (!hosts.empty()) add_option(line, "nodelist", join(hosts, ","));
  return {};
}

// PBS Professional's "select=2:ncpus=8:mpiprocs=4:mem=2gb". Each chunk becomes a node.
Status add_chunks(Translation& line, std::string_view text) {
  static const Counterparts counterparts{{"ncpus", "mincpus"}, {"mpiprocs", "ntasks-per-node"},
                                         {"mem", "mem"},       {"ngpus", "gpus-per-node"},
                                         {"host", "nodelist"}, {"ompthreads", ""}};
  if (text.find('+') != npos)
    return fail("chunks that differ, as in {}, need a heterogeneous job", quote(text));
  std::map<std::string_view, std::uint32_t> counts;
  for (const std::string_view field : words(text, ":")) {
    const std::string_view name = variable_name(field);
    if (parse_number<std::uint32_t>(field)) {
      add_option(line, "nodes", field);
    } else if (counterparts.contains(name)) {
      add_option(line, counterparts.at(name), value_after_name(field));
      counts[name] = parse_number<std::uint32_t>(value_after_name(field)).value_or(0);
    } else {
      line.left_out.emplace_back(field);
    }
  }
  if (counts["mpiprocs"] > 0 && counts["ncpus"] > counts["mpiprocs"])
    add_option(line, "cpus-per-task", counts["ncpus"] / counts["mpiprocs"]);
  return {};
}

Status add_pbs_resource(Translation& line, std::string_view entry) {
  static const Counterparts counterparts{{"walltime", "time"},
                                         {"mem", "mem"},
                                         {"pmem", "mem-per-cpu"},
                                         {"ncpus", "mincpus"},
                                         {"procs", "ntasks"},
                                         {"mpiprocs", "ntasks-per-node"},
                                         {"ngpus", "gpus-per-node"},
                                         {"gpus", "gpus-per-node"},
                                         {"naccelerators", "gpus-per-node"},
                                         {"host", "nodelist"},
                                         {"feature", "constraint"},
                                         {"proc", "constraint"},
                                         {"file", "tmp"},
                                         {"nice", "nice"},
                                         {"qos", "qos"},
                                         {"mppwidth", "ntasks"},
                                         {"mppdepth", "cpus-per-task"},
                                         {"mppnppn", "ntasks-per-node"},
                                         {"mppmem", "mem-per-cpu"},
                                         {"mppnodes", "nodelist"},
                                         {"cput", "time"},
                                         {"pcput", "time"},
                                         {"vmem", ""},
                                         {"pvmem", ""},
                                         {"arch", ""},
                                         {"opsys", ""},
                                         {"other", ""},
                                         {"software", ""}};
  const std::string name = lowercase(variable_name(entry));
  const std::string_view value = value_after_name(entry);
  if (name == "nodes") return add_torque_nodes(line, value);
  if (name == "select") return add_chunks(line, value);
  if (name == "walltime" && std::ranges::count(value, ':') == 3) {  // It begins with days.
    const std::size_t colon = value.find(':');
    add_option(line, "time", fmt::format("{}-{}", value.substr(0, colon), value.substr(colon + 1)));
  } else if (name == "place") {
    if (value.find("excl") != npos) line.options.emplace_back("--exclusive");
  } else if (name == "accelerator") {
    if (lowercase(value) == "true") add_option(line, "gpus-per-node", 1);
  } else if (counterparts.contains(name)) {
    add_option(line, counterparts.at(name), value);
  } else {
    line.left_out.emplace_back(entry);
  }
  return {};
}

// PBS writes "hhmm" or "CCYYMMDDhhmm".
std::string from_pbs_time(std::string_view text) {
  const bool is_numeric = text.find_first_not_of(digits) == npos;
  if (is_numeric && text.size() == 4)
    return fmt::format("{}:{}", text.substr(0, 2), text.substr(2));
  if (!is_numeric || text.size() != 12) return std::string(text);
  return fmt::format("{}-{}-{}T{}:{}", text.substr(0, 4), text.substr(4, 2), text.substr(6, 2),
                     text.substr(8, 2), text.substr(10));
}

Status add_pbs_option(Translation& line, std::string_view name, std::string_view value) {
  static const Counterparts counterparts{
      {"A", "account"},  {"N", "job-name"}, {"J", "array"}, {"t", "array"},   {"M", "mail-user"},
      {"p", "priority"}, {"d", "chdir"},    {"w", "chdir"}, {"P", "account"}, {"c", ""},
      {"C", ""},         {"I", ""},         {"j", ""},      {"k", ""},        {"m", ""},
      {"S", ""},         {"u", ""},         {"V", ""},      {"z", ""}};
  if (name == "l") {
    for (const std::string_view entry : words(value, ",")) {
      if (Status added = add_pbs_resource(line, entry); !added) return added;
    }
  } else if (name == "o" || name == "e") {
    const std::string_view path = value.substr(value.find(':') + 1);  // After "HOST:".
    add_option(line, name == "o" ? "output" : "error",
               path.ends_with('/') ? fmt::format("{}%x.{}%j", path, name) : std::string(path));
  } else if (name == "q") {
    add_option(line, "partition", value.substr(0, value.find('@')));
  } else if (name == "a") {
    add_option(line, "begin", from_pbs_time(value));
  } else if (name == "v") {
    add_option(line, "export", fmt::format("ALL,{}", value));
  } else if (name == "h") {
    line.options.emplace_back("--hold");
  } else if (name == "r") {
    line.options.emplace_back(lowercase(value) == "n" ? "--no-requeue" : "--requeue");
  } else if (name == "W") {
    value.starts_with("depend=") ? add_option(line, "dependency", value_after_name(value))
                                 : void(line.left_out.emplace_back(value));
  } else if (counterparts.contains(name)) {
    add_option(line, counterparts.at(name), value);
  } else {
    return fail("the #PBS option -{} is not known", name);
  }
  return {};
}

// Torque takes both mem and pmem, of which sbatch takes one.
Translation drop_memory_per_cpu(Translation line) {
  const auto begins = [](std::string_view start) {
    return [start](const std::string& option) { return option.starts_with(start); };
  };
  if (std::ranges::any_of(line.options, begins("--mem=")))
    std::erase_if(line.options, begins("--mem-per-cpu="));
  return line;
}

// Of LSF's requirements, such as "span[hosts=1] rusage[mem=4]", only the span has one meaning at
// all sites.
void add_lsf_requirements(Translation& line, std::string_view text) {
  for (const std::string_view each : words(text)) {
    const auto parts = words(each, "=]");
    if (each == "span[hosts=1]") {
      add_option(line, "nodes", 1);
    } else if (parts.size() == 2 && parts.front() == "span[ptile") {
      add_option(line, "ntasks-per-node", parts.back());
    } else {
      line.left_out.emplace_back(each);
    }
  }
}

// LSF's "name[1-10]%2" is an array.
void add_lsf_name(Translation& line, std::string_view text) {
  const std::size_t bracket = text.find('[');
  add_option(line, "job-name", text.substr(0, bracket));
  if (bracket != npos) add_option(line, "array", text.substr(bracket));
}

// LSF's %J and %I are the job's id and its index in an array.
std::string from_lsf_pattern(std::string_view text) {
  std::string pattern(text);
  for (std::size_t i = 1; i < pattern.size(); ++i) {
    if (text[i - 1] == '%' && text[i] == 'J') pattern[i] = 'A';
    if (text[i - 1] == '%' && text[i] == 'I') pattern[i] = 'a';
  }
  return pattern;
}

Status add_bsub_option(Translation& line, std::string_view name, std::string_view value) {
  static const Counterparts counterparts{
      {"cwd", "chdir"},    {"q", "partition"}, {"P", "account"},   {"M", "mem-per-cpu"},
      {"nnodes", "nodes"}, {"i", "input"},     {"u", "mail-user"}, {"B", ""},
      {"N", ""},           {"L", ""}};
  if (name == "J") {
    add_lsf_name(line, value);
  } else if (name == "n") {  // Of "MIN,MAX" the job gets the most.
    add_option(line, "ntasks", value.substr(value.find(',') + 1));
  } else if (name == "W") {  // "[HOURS:]MINUTES".
    add_option(line, "time", fmt::format("{}{}", value, value.find(':') == npos ? "" : ":00"));
  } else if (name == "m") {
    add_option(line, "nodelist", join(words(value), ","));
  } else if (name == "o" || name == "oo" || name == "e" || name == "eo") {
    add_option(line, name.front() == 'o' ? "output" : "error", from_lsf_pattern(value));
  } else if (name == "x" || name == "H") {
    line.options.emplace_back(name == "x" ? "--exclusive" : "--hold");
  } else if (name == "R") {
    add_lsf_requirements(line, value);
  } else if (counterparts.contains(name)) {
    add_option(line, counterparts.at(name), value);
  } else {
    return fail("the #BSUB option -{} has no counterpart", name);
  }
  return {};
}

struct Grammar {
  std::string_view flags;  // The one-letter options that take no value.
  bool attaches_values;    // As in "-lnodes=2".
  std::function<Status(Translation&, std::string_view name, std::string_view value)> add;
};

Result<Translation> translate(Words arguments, const Grammar& grammar) {
  Translation line;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    if (word.size() < 2 || !word.starts_with('-')) return fail("{} is not an option", quote(word));
    const std::string_view name = word.substr(1, grammar.attaches_values ? 1 : npos);
    std::string_view value = word.substr(1 + name.size());
    const bool is_flag = name.size() == 1 && grammar.flags.find(name) != npos;
    if (!is_flag && value.empty()) {
      if (++i == arguments.size()) return fail("{} must be followed by a value", quote(word));
      value = arguments[i];
    }
    if (const Status added = grammar.add(line, name, value); !added) return fail(added.error());
  }
  return line;
}

}  // namespace

Result<Translation> translate_pbs(Words line) {
  return translate(line, {"fhInVXxz", true, add_pbs_option}).map(drop_memory_per_cpu);
}

Result<Translation> translate_bsub(Words line) {
  return translate(line, {"BHIKNrx", false, add_bsub_option});
}

}  // namespace ramify::cmd::slurm
