#include "launcher/cmd/job_options.h"

#include "base/cpu_set.h"
#include "base/size.h"
#include "sched/config.h"

namespace ramify::cmd {
namespace {

using Request = proto::ResourceRequest;

// A second constraint must not silently replace the first.
Parser::Reader read_constraint(std::string& constraint) {
  return [&constraint](const std::string& text) -> Status {
    if (!constraint.empty()) return fail("it is given twice. Join the two with '&'");
    constraint = text;
    return {};
  };
}

Parser::Reader read_hosts(std::string& list) {
  return [&list](const std::string& text) {
    list += list.empty() ? text : ',' + text;
    return Status();
  };
}

Status read_gpus(Request& request, std::string_view text) {
  return sched::parse_gpus(lowercase(text) == "none" ? "0" : text)
      .map([&](const sched::Gpus& gpus) {
        request.set_gpus_per_node(gpus.count);
        request.set_gpu_type(gpus.type);
      });
}

Status read_time_limit(Request& request, std::string_view text) {
  return sched::parse_time_limit(text).map([&](sched::TimeLimit limit) {
    request.set_time_limit_ms(limit.value_or(Duration()).count());
  });
}

void declare_node_options(Parser& parser, Request& request) {
  parser.group("Choosing nodes");
  parser.option("-p,--partition", "NAME", read_text(*request.mutable_partition()),
                "Use this partition");
  parser.option("-C,--constraint", "EXPR", read_constraint(*request.mutable_constraint()),
                "Features, such as 'gpu&[rack1|rack2]'");
  parser.option("--prefer", "EXPR", read_constraint(*request.mutable_prefer()),
                "Features to have if they are free");
  parser.option("-w,--nodelist", "HOSTS", read_hosts(*request.mutable_required_hosts()),
                "Include these nodes");
  parser.option("--exclude", "HOSTS", read_hosts(*request.mutable_excluded_hosts()),
                "Avoid these nodes");
  parser.option("--reservation", "NAME", read_text(*request.mutable_reservation()),
                "Use this reservation's nodes");
  parser.flag("--exclusive", [&] { request.set_exclusive(true); }, "Share no node with other jobs");
  parser.option("--mem-per-cpu", "SIZE",
                read_field(request, &Request::set_memory_per_cpu, parse_size),
                "Memory for each CPU");
  parser.option("--gpus-per-node,--gres", "[TYPE:]COUNT",
                std::bind_front(read_gpus, std::ref(request)), "GPUs on each node");
  parser.option("-t,--time", "TIME", std::bind_front(read_time_limit, std::ref(request)),
                "The job's limit: 90 (minutes), 1:30:00, 45s...");
}

void declare_size_options(Parser& parser, Request& request) {
  parser.group("Size");
  parser.option("-N,--nodes", "COUNT[-MOST]", std::bind_front(read_node_range, std::ref(request)),
                "Spread the ranks over this many nodes");
  parser.option("--ranks-per-node,--ntasks-per-node", "COUNT",
                read_field(request, &Request::set_ranks_per_node, count_up_to(max_ranks_per_host)),
                "Ranks on each node; with -n, at most");
  parser.option("-c,--cpus-per-rank,--cpus-per-task", "COUNT",
                read_field(request, &Request::set_cpus_per_rank, count_up_to(max_cpus)),
                "Hardware threads for each rank; run pins it to them");
  parser.option("--gpus-per-rank,--gpus-per-task", "COUNT",
                read_field(request, &Request::set_gpus_per_rank, count_up_to(max_gpus_per_rank)),
                "GPUs for each rank: its nearest");
  parser.option("--mem", "SIZE", read_field(request, &Request::set_memory_per_node, parse_size),
                "Memory on each node: 500M, 2G...");
  parser.flag(
      "--oversubscribe", [&] { request.set_oversubscribe(true); },
      "Allow more ranks than slots or CPUs");
}

void declare_queue_options(Parser& parser, proto::Submission& submission) {
  proto::Job& job = *submission.mutable_job();
  parser.group("In the queue");
  parser.option("-J,--name,--job-name", "NAME", read_text(*job.mutable_name()),
                "What lists call it");
  parser.option(
      "--priority", "NUMBER",
      [&](const std::string& text) -> Status {
        const auto priority = parse_number<std::int32_t>(text);
        if (!priority) return fail("{} is not a whole number, such as 10 or -5", quote(text));
        job.set_priority(*priority);
        return {};
      },
      "Higher goes first (default: 0)");
  parser.option("-d,--dependency", "LIST", read_text(*submission.mutable_dependencies()),
                "after, afterok, afterany, afternotok or aftercorr:JOB; singleton");
  parser.flag("--hold", [&] { job.set_held(true); }, "Wait for 'ramify release'");
}

}  // namespace

Status read_node_range(Request& request, std::string_view text) {
  const std::size_t dash = text.find('-', 1);
  const auto min = parse_count(text.substr(0, dash), max_hosts);
  const auto max = dash == npos ? min : parse_count(text.substr(dash + 1), max_hosts);
  if (!min || !max) return fail(min ? max.error() : min.error());
  if (*min > *max) return fail("{} runs backwards. Write {}-{}", quote(text), *max, *min);
  request.set_min_nodes(*min);
  request.set_max_nodes(*max);
  return {};
}

void declare_ranks_option(Parser& parser, Parser::Reader read, const std::string& help) {
  parser.option("-n,--ranks,--ntasks", "COUNT", std::move(read), help);
}

void declare_job_options(Parser& parser, spec::Resources& resources) {
  declare_node_options(parser, resources.request);
  declare_queue_options(parser, resources.submission);
}

void declare_resource_options(Parser& parser, spec::Resources& resources) {
  declare_size_options(parser, resources.request);
  declare_job_options(parser, resources);
}

}  // namespace ramify::cmd
