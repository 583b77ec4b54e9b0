#include "launcher/cmd/ramify/launch_options.h"

#include "base/environment.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/resources/provider.h"
#include "launcher/spec/transport_options.h"

namespace ramify::cmd::native {
namespace {

constexpr std::uint32_t max_fanout = 4096;

Status add_variable(spec::Program& program, const std::string& text,
                    const spec::InvocationContext& context) {
  const std::string_view name = variable_name(text);
  if (name.empty()) return fail("{} has no name. Write NAME=VALUE", quote(text));
  if (name != text) {
    program.variables.push_back(text);
  } else if (!find_variable(context.environment, name)) {
    return fail("{} is not set. Export it, or write {}=VALUE", quote(name), name);
  }
  return {};
}

}  // namespace

void HostOptions::declare(Parser& parser, spec::Resources& wanted) {
  parser.group("Hosts");
  parser.option(
      "-H,--hosts", "LIST", [&](const std::string& list) { return table_.add_list(list); },
      "Such as n[01-04],big:8 (default: this machine)");
  parser.option(
      "--hostfile", "FILE", [&](const std::string& path) { return table_.add_file(path); },
      "In the spelling of Open MPI, Hydra or PBS");
  parser.option("--config", "FILE", read_text(wanted.config_file),
                "Choose among the nodes of a slurm.conf");
  parser.count_or_flag(
      "--virtual-hosts", spec::max_virtual_hosts,
      [&](std::optional<std::uint32_t> count) {
        virtual_count_ = count;
        wanted.virtual_hosts = true;
      },
      "Play this many hosts here, or the named ones");
}

Status HostOptions::apply(spec::Resources& wanted) const {
  if (virtual_count_ && !table_.hosts().empty()) {
    return fail("with a number, --virtual-hosts makes its own hosts. Leave out -H and --hostfile");
  }
  if (virtual_count_ &&
      (wanted.config_file || wanted.job_id || resources::needs_scheduler(wanted.request))) {
    return fail(
        "with a number, --virtual-hosts makes hosts that have no features. For those of a "
        "--config file, leave it out");
  }
  wanted.hosts = table_.hosts();
  if (wanted.virtual_hosts && wanted.hosts.size() > spec::max_virtual_hosts)
    return fail("--virtual-hosts: one machine plays at most {} hosts", spec::max_virtual_hosts);
  for (std::uint32_t i = 1; i <= virtual_count_; ++i)
    wanted.hosts.push_back({fmt::format("v{}", i)});
  return {};
}

void declare_environment_options(Parser& parser, spec::Program& program,
                                 const spec::InvocationContext& context) {
  parser.option(
      "-x,--env", "NAME=VALUE",
      [&](const std::string& text) { return add_variable(program, text, context); },
      "Set a variable");
  parser.option("-D,--chdir", "DIR", read_text(program.directory), "Start in this directory");
}

void declare_enclosing_job_options(Parser& parser, spec::Resources& wanted,
                                   const spec::InvocationContext& context) {
  declare_state_option(parser, wanted.state_directory);
  parser.option("--job", "JOB", read_text(wanted.job_id), "Run as a step of this job");
  parser.flag("--overlap", wanted.overlaps, "Share CPUs with the job's other steps");
  // A rank that launches holds the very CPUs that its launch would wait for.
  if (find_variable(context.environment, "RAMIFY_RANK")) wanted.overlaps = true;
}

void declare_tree_options(Parser& parser, spec::Policy& policy) {
  parser.group("The tree");
  parser.option("--fanout", "COUNT", read_count(policy.fanout, max_fanout),
                "How many agents each one starts (default: 16)");
  parser.option("--transport", "tcp|pipe|ofi",
                read_choice(policy.transport, spec::transport_names()),
                "Dial the agents, use only ssh's pipe, or use libfabric");
  parser.option("--start-timeout", "TIME", read_duration(policy.start_timeout),
                "How long a host may take (default: 20s)");
  parser.option("--link-timeout", "TIME", read_duration(policy.link_timeout),
                "How long a host may be silent (default: 20s, or SlurmdTimeout)");
}

}  // namespace ramify::cmd::native
