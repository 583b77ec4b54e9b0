#include "launcher/cmd/slurm/job_request.h"

#include <csignal>
#include <filesystem>
#include <map>

#include "base/host_list.h"
#include "base/layout.h"
#include "base/size.h"
#include "launcher/cmd/datetime.h"
#include "launcher/cmd/job_options.h"
#include "sched/config.h"
#include "sched/resolved_request.h"

namespace ramify::cmd::slurm {
namespace {

Result<std::string> hosts_in_file(std::string_view path, const JobContext& context) {
  const Result<std::string>& text = context.files.at(std::string(path));
  if (!text) return text;
  const auto lines = split_lines(*text);
  if (!lines) return fail("cannot read {}: {}", quote(path), lines.error().message);
  Strings hosts;
  for (const std::string_view line : *lines) {
    for (const std::string_view entry : split_host_list(line.substr(0, line.find('#')))) {
      const std::size_t star = entry.find('*');  // "n1*4" repeats a host.
      const auto repeats =
          star == npos ? 1 : parse_count(entry.substr(star + 1), max_ranks_per_host);
      if (!repeats) return fail("{}: {}", path, repeats.error().message);
      hosts.insert(hosts.end(), *repeats, std::string(entry.substr(0, star)));
    }
  }
  return join(hosts, ",");
}

void read_hosts(JobOptions& options, const JobSettings& settings, const JobContext& context,
                Request& request) {
  const auto from_file = [&](std::string_view path) { return hosts_in_file(path, context); };
  const auto from_list = [&](std::string_view text) -> Result<std::string> {
    Result<std::string> list = text.find('/') == npos ? std::string(text) : from_file(text);
    return list.and_then(expand_hosts).and_then([&](const Strings&) { return list; });
  };
  const auto required = settings.nodefile ? options.parse(settings.nodefile, from_file)
                                          : options.read("nodelist", from_list);
  request.set_required_hosts(required.value_or(""));
  request.set_excluded_hosts(options.read("exclude", from_list).value_or(""));
}

void read_counts(JobOptions& options, const JobSettings& settings, Request& request) {
  if (const auto nodes = options.text("nodes")) {
    options.check("nodes", read_node_range(request, *nodes),
                  nodes == "0" ? exit_status::failure : exit_status::bad_usage);
  }
  request.set_ranks(options.count_in(settings.tasks));
  request.set_ranks_per_node(options.count("ntasks-per-node", max_ranks_per_host));
  request.set_cpus_per_rank(options.count_in(settings.cpus_per_task, max_cpus));
  request.set_ranks_per_socket(options.count("ntasks-per-socket"));
  request.set_ranks_per_core(options.count("ntasks-per-core"));
  request.set_min_cpus(options.count("mincpus", max_cpus));

  const std::string shape = options.text_or("extra-node-info");
  const auto parts = words(shape, ":");
  const auto count_of_part = [&](std::size_t i, JobOption option) {
    return i < parts.size() && parts[i] != "*"
               ? options.count_in(JobSetting{"extra-node-info", std::string(parts[i])})
               : options.count(option);
  };
  request.set_min_sockets(count_of_part(0, "sockets-per-node"));
  request.set_min_cores_per_socket(count_of_part(1, "cores-per-socket"));
  request.set_threads_per_core(count_of_part(2, "threads-per-core"));
  for (const std::string& hint : options.list("hint")) {
    if (hint == "nomultithread" || hint == "memory_bound") {
      request.set_threads_per_core(1);
    } else if (hint == "compute_bound") {
      if (request.cpus_per_rank() <= 1 && request.ranks_per_core() == 0)
        request.set_ranks_per_core(1);
    } else if (hint != "multithread") {
      options.refuse(
          "hint",
          quote(hint) + " is none of compute_bound, memory_bound, multithread and nomultithread");
    }
  }
}

// Slurm resolves these contradictions in favour of the smaller number.
void reconcile_nodes(JobOptions& options, const JobSettings& settings, Request& request) {
  if (request.ranks() > 0 && request.ranks() < request.min_nodes()) {
    const std::string used = request.ranks() == 1 ? "1 is" : fmt::format("{} are", request.ranks());
    if (options.is_explicit("nodes") && !options.has("quiet"))
      options.warn(fmt::format("{} cannot fill {}, so {} used", count_of(request.ranks(), "task"),
                               count_of(request.min_nodes(), "node"), used));
    request.set_min_nodes(request.ranks());
  }
  if (options.has("spread-job") && request.min_nodes() == 0 && request.ranks() > 0) {
    request.set_min_nodes(1);
    request.set_max_nodes(request.ranks());
  }
  Strings hosts = required_hosts_of(request);
  const std::uint32_t max_nodes =
      std::min(request.max_nodes() > 0 ? request.max_nodes() : max_hosts,
               request.ranks() > 0 ? request.ranks() : max_hosts);
  if (hosts.size() <= max_nodes || settings.is_arbitrary()) return;
  hosts.resize(max_nodes);
  request.set_required_hosts(fold_hosts(hosts));
}

// Adds up GPUs such as "a100:2" and "t4:1", and lists several types in the request. A count with no
// type is the total.
Result<sched::Gpus> read_gpu_list(const std::vector<std::string_view>& items, Request& request) {
  std::map<std::string, std::uint32_t> by_type;
  for (const std::string_view item : items) {
    auto gpus = sched::parse_gpus(item);
    if (!gpus) return gpus;
    if (gpus->count > 0) by_type[gpus->type] = gpus->count;
  }
  if (by_type.size() == 1) return sched::Gpus{by_type.begin()->second, by_type.begin()->first};
  std::uint32_t typed = 0;
  for (const auto& [type, count] : by_type) {
    if (type.empty()) continue;
    Request::Gres& some = *request.add_typed_gpus();
    some.set_name(type);
    some.set_amount(count);
    typed += count;
  }
  return sched::Gpus{std::max(typed, by_type[""])};
}

// Turns the `total` of --gpus into a number of nodes, and a number of GPUs for each.
void divide_among_nodes(std::uint32_t total, std::uint32_t ranks_per_gpu, Request& request) {
  if (request.min_nodes() == 0 && request.gpus_per_node() > 0)
    request.set_min_nodes(divide_up(total, request.gpus_per_node()));
  if (request.min_nodes() == 0 && request.ranks() > 0 && request.ranks_per_node() > 0)
    request.set_min_nodes(divide_up(request.ranks(), request.ranks_per_node()));
  request.set_min_nodes(std::max(request.min_nodes(), 1U));
  request.set_max_nodes(request.min_nodes());
  const std::uint32_t share = divide_up(total, request.min_nodes());
  if (request.gpus_per_node() + ranks_per_gpu == 0 && share > 1)
    request.set_nodes_with_fewer_gpus(share * request.min_nodes() - total);
  request.set_gpus_per_node(std::max(request.gpus_per_node(), share));
}

void read_gpus(JobOptions& options, const JobSettings& settings, Request& request) {
  const auto count = [&](const std::optional<JobSetting>& setting, const auto& parser) {
    const auto gpus = options.parse(setting, parser);
    if (gpus && !gpus->type.empty()) request.set_gpu_type(gpus->type);
    return gpus ? gpus->count : 0;
  };
  request.set_gpus_per_node(std::max(
      count(options.setting("gres"),
            [&](std::string_view text) { return read_gres(text, request); }),
      count(options.setting("gpus-per-node"),
            [&](std::string_view text) { return read_gpu_list(split(text, ','), request); })));
  const std::uint32_t each = count(options.setting("gpus-per-socket"), sched::parse_gpus);
  if (each > 0 && request.min_sockets() == 0)
    options.refuse("gpus-per-socket", "give --sockets-per-node too");
  request.set_gpus_per_node(std::max(request.gpus_per_node(), each * request.min_sockets()));
  request.set_gpus_per_rank(count(settings.gpus_per_task, sched::parse_gpus));
  const std::uint32_t ranks_per_gpu = options.count("ntasks-per-gpu", max_ranks_per_host);
  std::uint32_t total = count(options.setting("gpus"), sched::parse_gpus);
  if (total + request.gpus_per_node() + request.gpus_per_rank() == 0 && ranks_per_gpu > 0)
    total = divide_up(request.ranks(), ranks_per_gpu);
  if (total > 0 && request.gpus_per_rank() > 0) {
    if (request.ranks() == 0) request.set_ranks(divide_up(total, request.gpus_per_rank()));
  } else if (total > 0) {
    divide_among_nodes(total, ranks_per_gpu, request);
  }

  if (ranks_per_gpu > 0 && request.gpus_per_node() == 0)
    options.refuse("ntasks-per-gpu", "give --ntasks, --gpus or --gpus-per-node too");
  if (ranks_per_gpu > 0) request.set_ranks_per_node(ranks_per_gpu * request.gpus_per_node());
  const std::uint32_t cpus = options.count("cpus-per-gpu", max_cpus);
  request.set_min_cpus(std::max(request.min_cpus(), cpus * request.gpus_per_node()));
  if (cpus * request.gpus_per_rank() > 0) request.set_cpus_per_rank(cpus * request.gpus_per_rank());
}

void read_memory(JobOptions& options, Request& request) {
  constexpr auto kinds = std::to_array<JobOption>({"mem", "mem-per-cpu", "mem-per-gpu"});
  for (const JobOption kind : kinds) {
    for (const JobOption other : kinds) {
      if (options.overrides(kind, other)) options.erase({other});
    }
  }
  if (std::ranges::count_if(kinds, [&](const JobOption kind) { return options.has(kind); }) > 1)
    options.fail("--mem, --mem-per-cpu and --mem-per-gpu exclude each other");
  const auto size_of = [&](JobOption kind) {
    return options.read(kind, parse_size, exit_status::bad_usage).value_or(0);
  };
  request.set_memory_per_node(size_of("mem"));
  request.set_all_memory(options.has("mem") && request.memory_per_node() == 0);
  request.set_memory_per_cpu(size_of("mem-per-cpu"));
  request.set_memory_per_gpu(size_of("mem-per-gpu"));
}

// Parses "[B:]SIGNAL[@SECONDS]".
Result<proto::Job> parse_warning(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::size_t at = text.find('@');
  const bool to_script = colon != npos && lowercase(text.substr(0, colon)).find('b') != npos;
  const auto seconds = at == npos ? 60 : parse_number<std::uint16_t>(text.substr(at + 1));
  if (!seconds) return fail("{} is not such as B:USR1@60", quote(text));
  return parse_signal(text.substr(0, at).substr(colon < at ? colon + 1 : 0)).map([&](int signal) {
    proto::Job job;
    job.mutable_warning()->set_number(signal);
    job.mutable_warning()->set_to_script(to_script);
    job.mutable_warning()->set_to_steps(!to_script);
    job.set_warning_lead_ms(std::uint64_t{*seconds} * 1000);
    return job;
  });
}

Result<std::int32_t> parse_priority(std::string_view text) {
  const auto value = text.empty() ? 100 : parse_number<std::int32_t>(text);
  if (!value || *value == INT32_MIN) return fail("{} is not a whole number", quote(text));
  return *value;
}

// Completes the request for that many nodes. With 0, the options alone say how many there are.
Request on_nodes(Request request, std::uint32_t nodes, JobOptions& options,
                 const JobSettings& settings) {
  if (nodes > 0) request.set_min_nodes(nodes);
  if (nodes > 0 || options.has("use-min-nodes")) request.set_max_nodes(request.min_nodes());
  read_gpus(options, settings, request);
  reconcile_nodes(options, settings, request);
  return request;
}

// Where --gpus is more than one node has, and no option fixes the number of nodes, returns the
// fewest nodes that can hold them. It works on a copy of the options, so its trials report nothing.
std::uint32_t nodes_for_gpus(const Request& counts, JobOptions options, const JobSettings& settings,
                             const sched::Inventory& inventory) {
  const auto fits = [&](Request request) {
    request.clear_reservation();
    sched::normalize_request(inventory, request);
    return sched::resolve_request(inventory, request).has_value();
  };
  const bool has_range = counts.min_nodes() > 0;
  const Request fewest = on_nodes(counts, 0, options, settings);
  if (fits(fewest) || (!has_range && fewest.max_nodes() != 1)) return 0;
  const std::uint32_t max_nodes =
      std::min({fewest.gpus_per_node() * fewest.min_nodes(), inventory.all().size(),
                has_range ? counts.max_nodes() : max_hosts,
                fewest.ranks() > 0 ? fewest.ranks() : max_hosts});
  for (std::uint32_t nodes = fewest.min_nodes() + 1; nodes <= max_nodes; ++nodes) {
    if (fits(on_nodes(counts, nodes, options, settings))) return nodes;
  }
  return 0;
}

}  // namespace

Request read_request(JobOptions& options, const JobSettings& settings, const JobContext& context) {
  Request request;
  request.set_partition(options.text_or("partition"));
  request.set_reservation(options.text_or("reservation"));
  request.set_constraint(options.text_or("constraint"));
  request.set_prefer(options.text_or("prefer"));
  read_hosts(options, settings, context, request);
  // A cluster has one user, so --exclusive=user has no job to keep away.
  const std::string scope = lowercase(options.text_or("exclusive", "user"));
  request.set_exclusive(scope != "user" && scope != "mcs");
  if (request.exclusive() && options.is_explicit("exclusive") && !scope.empty())
    options.refuse("exclusive", "its value can only be user or mcs", exit_status::bad_usage);
  request.set_oversubscribe(options.has("overcommit"));
  request.set_shares(options.has("oversubscribe"));
  const std::string distribution =
      settings.distribution ? lowercase(settings.distribution->text) : "";
  request.set_pack(distribution.ends_with(",pack"));
  request.set_no_pack(distribution.ends_with("nopack") || distribution.starts_with("cyclic"));
  if (const auto limit = options.read("time", sched::parse_time_limit, exit_status::bad_usage))
    request.set_time_limit_ms(limit->value_or(Duration()).count());
  read_counts(options, settings, request);
  read_memory(options, request);
  const bool may_spread =
      context.inventory && (options.has("gpus") || options.has("ntasks-per-gpu"));
  const auto nodes =
      may_spread ? nodes_for_gpus(request, options, settings, *context.inventory) : 0;
  return on_nodes(std::move(request), nodes, options, settings);
}

Strings required_hosts_of(const Request& request) {
  return expand_hosts(request.required_hosts()).value_or(Strings());
}

Request for_job(Request request) {
  if (!request.oversubscribe()) return request;
  if (request.min_nodes() == 0 && request.ranks_per_node() > 0)
    request.set_min_nodes(divide_up(request.ranks(), request.ranks_per_node()));
  request.clear_ranks();
  request.clear_ranks_per_node();
  request.clear_oversubscribe();
  return request;
}

bool asks_no_kill(const JobOptions& options) {
  const std::string value = lowercase(options.text_or("no-kill", "off"));
  return value != "off" && value != "no" && value != "0";
}

proto::Submission read_submission(JobOptions& options, const JobContext& context) {
  const auto read = [&](JobOption option, const auto& parser) {
    return options.read(option, parser, exit_status::bad_usage);
  };
  proto::Submission submission;
  proto::Job& job = *submission.mutable_job() =
      read("signal", parse_warning).value_or(proto::Job());
  job.set_has_slurm_variables(true);
  job.set_name(options.text_or("job-name"));
  job.set_held(options.has("hold"));
  job.set_forbids_requeue(options.overrides("no-requeue", "requeue"));
  job.set_wants_requeue(options.overrides("requeue", "no-requeue"));
  job.set_outlives_nodes(asks_no_kill(options));
  job.set_outlives_client(options.has("no-shell"));
  job.set_priority(
      read("priority", parse_priority).value_or(-read("nice", parse_priority).value_or(0)));
  const auto begin =
      read("begin", [&](std::string_view text) { return parse_datetime(text, context.now); });
  if (begin > context.now) job.set_not_before(client::store_time(*begin));
  submission.set_dependencies(options.text_or("dependency"));

  proto::Job::Metadata& metadata = *job.mutable_metadata();
  metadata.set_account(options.text_or("account"));
  metadata.set_qos(options.text_or("qos"));
  metadata.set_comment(options.text_or("comment"));
  metadata.set_wckey(options.text_or("wckey"));
  metadata.set_extra(options.text_or("extra"));
  metadata.set_licenses(options.text_or("licenses"));
  metadata.set_mail_user(options.text_or("mail-user"));
  metadata.set_mail_type(options.text_or("mail-type"));
  const std::filesystem::path here = context.caller.directory;
  metadata.set_directory(options.has("chdir") ? here / *options.text("chdir") : here);
  return submission;
}

void set_submit_line(proto::Job& job, std::string_view command, Words arguments) {
  constexpr std::size_t max_length = 1024;  // Each task of an array has a copy.
  job.mutable_metadata()->set_submit_line(
      fmt::format("{} {}", command, join(arguments, " ")).substr(0, max_length));
}

Result<sched::Gpus> read_gres(std::string_view text, Request& request) {
  std::vector<std::string_view> gpus;
  for (std::string_view item : words(lowercase(text) == "none" ? "" : text, ",")) {
    if (item.starts_with("gres:") || item.starts_with("gres/")) item.remove_prefix(5);
    if (sched::is_gpu_gres(item)) {
      gpus.push_back(item);
      continue;
    }
    const auto other = sched::parse_gres(item);
    if (!other) return fail(other.error());
    if (other->amount == 0) continue;
    Request::Gres& wanted = *request.add_gres();
    wanted.set_name(other->name);
    wanted.set_amount(other->amount);
    request.set_exclusive(true);
  }
  return read_gpu_list(gpus, request);
}

Result<int> parse_signal(std::string_view text) {
  if (lowercase(text) == "io" || lowercase(text) == "sigio") return SIGIO;  // It is SIGPOLL too.
  for (int signal = 1; signal < NSIG; ++signal) {
    const std::string name = lowercase(signal_name(signal));
    if (text == std::to_string(signal) || lowercase(text) == name ||
        "sig" + lowercase(text) == name)
      return signal;
  }
  return fail("{} is not a signal, such as USR1 or 10", quote(text));
}

}  // namespace ramify::cmd::slurm
