#include "launcher/resources/provider.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <regex>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/spec/plan.h"
#include "launcher/spec/request_fields.h"
#include "test/support.h"

namespace ramify::resources {
namespace {

using Request = proto::ResourceRequest;

std::filesystem::path source_root() { return std::filesystem::path(RAMIFY_TEST_FOLDER) / ".."; }

// One field of a request, encoded with a sample value: 2, 2 GiB, true, "x" or an empty message.
struct RequestField {
  std::string name;
  std::string encoded;

  bool is_in(const Request& request) const {
    return request.SerializeAsString().find(encoded) != npos;
  }
};

std::string as_varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

// They are read from the schema, so that a new field is tested without being listed here.
std::vector<RequestField> request_fields() {
  const std::regex declaration(R"(^  (?:optional |repeated )?(\w+) (\w+) = (\d+);.*)");
  const std::map<std::string, std::uint64_t> numbers{
      {"bool", 1}, {"uint32", 2}, {"uint64", 2048 * mebibyte}};
  std::vector<RequestField> fields;
  const auto lines = read_lines((source_root() / "sched/messages.proto").native(), mebibyte);
  for (const std::string& line : lines.value()) {
    std::smatch match;
    if (!std::regex_match(line, match, declaration)) continue;
    const std::uint64_t key = std::stoull(match[3]) << 3U;
    const std::string text = match[1] == "bytes" ? "x" : "";
    fields.push_back({match[2], numbers.contains(match[1])
                                    ? as_varint(key) + as_varint(numbers.at(match[1]))
                                    : as_varint(key | 2U) + as_varint(text.size()) + text});
  }
  return fields;
}

class Providers : public testing::Test {
 protected:
  struct Source {
    std::string name;
    Provider provider;
    spec::Resources wanted;
    std::vector<std::string> environment;
  };

  Providers() { std::filesystem::create_directory(directory); }
  ~Providers() override { std::filesystem::remove_all(directory); }

  std::string file(const std::string& name, const std::string& text) const {
    std::ofstream(directory / name) << text;
    return directory / name;
  }

  // All but this machine have the hosts n1, n2 and n3.
  std::vector<Source> sources() const {
    const std::vector<spec::Node> listed{{"n1", 4}, {"n2", 4}, {"n3", 4}};
    const std::string config =
        file("config", "NodeName=n[1-3] Sockets=2 CoresPerSocket=2 RealMemory=64000 Gres=gpu:4\n");
    return {
        {"this machine", Provider::this_machine},
        {"a host list", Provider::host_list, {.hosts = listed}},
        {"virtual hosts", Provider::host_list, {.hosts = listed, .virtual_hosts = true}},
        {"a configuration file", Provider::config_file, {.config_file = config}},
        {"Slurm",
         Provider::enclosing_job,
         {},
         {"PATH=/nonexistent", "SLURM_JOB_ID=1", "SLURM_JOB_NODELIST=n[1-3]",
          "SLURM_TASKS_PER_NODE=4(x3)"}},
        {"PBS", Provider::enclosing_job, {}, {"PBS_NODEFILE=" + file("pbs", "n1:4\nn2:4\nn3:4\n")}},
        {"LSF", Provider::enclosing_job, {}, {"LSB_MCPU_HOSTS=n1 4 n2 4 n3 4"}},
        {"Grid Engine",
         Provider::enclosing_job,
         {},
         {"PE_HOSTFILE=" + file("sge", "n1 4 q\nn2 4 q\nn3 4 q\n")}}};
  }

  static AllocationResult acquire_from(const Source& source) {
    return acquire(source.provider, source.wanted,
                   {.environment = source.environment, .host_name = "here"});
  }

  std::filesystem::path directory = fmt::format("{}providers-{}", testing::TempDir(), getpid());
};

Result<spec::Placement> place_in(const spec::Allocation& allocation, const Request& request,
                                 std::optional<std::uint32_t> ranks) {
  return spec::place_ranks({{request}, {.programs = {{.command = {"a"}, .ranks = ranks}}}},
                           allocation);
}

// Whether the allocation shows the effect of a field's sample value, where no scheduler ran.
bool is_honoured(const std::string& field, const Request& request, const spec::Allocation& given) {
  const spec::Node& node = given.nodes.front();
  if (field == "min_nodes" || field == "max_nodes") return given.nodes.size() <= 2;
  if (field == "ranks_per_node") return node.slots == 2U;
  if (field == "memory_per_node") return node.resources.memory() == 2048 * mebibyte;
  if (field == "gpus_per_rank") return node.resources.gpus_per_rank() == 2;
  if (field == "time_limit_ms") return given.time_limit == Duration(2048 * mebibyte);
  if (field == "ranks") return place_in(given, request, 2).value().layout.size() == 2;
  if (field == "oversubscribe") return place_in(given, request, 100).has_value();
  // Slots count ranks and not CPUs, so this one only reaches the binding.
  return field == "cpus_per_rank";
}

TEST_F(Providers, HonourOrRefuseEveryFieldOfTheRequest) {
  const std::vector<RequestField> fields = request_fields();
  ASSERT_GE(fields.size(), 30U);
  for (Source source : sources()) {
    ASSERT_TRUE(acquire_from(source)) << source.name;
    for (const bool counts_cpus : {false, true}) {
      source.wanted.counts_cpus = counts_cpus;
      for (const RequestField& field : fields) {
        Request& request = source.wanted.request;
        ASSERT_TRUE(request.ParseFromString(field.encoded) && !spec::sets_only(request, {}));
        const AllocationResult held = acquire_from(source);
        // The partition was chosen when the other manager's job was submitted.
        if (!held || (field.name == "partition" && source.provider == Provider::enclosing_job))
          continue;
        const bool was_scheduled = held->job && field.is_in(held->job->request());
        EXPECT_TRUE(was_scheduled || is_honoured(field.name, request, held->allocation))
            << source.name << " neither honours nor refuses " << field.name;
      }
    }
  }
}

TEST_F(Providers, SendEveryFieldToTheController) {
  for (const RequestField& field : request_fields()) {
    spec::Resources wanted;
    ASSERT_TRUE(wanted.request.ParseFromString(field.encoded));
    EXPECT_TRUE(field.is_in(submission_of(wanted).job().request())) << field.name;
    EXPECT_TRUE(field.is_in(step_request_of(wanted, "17").request())) << field.name;
  }
}

// The two tests above trust a scheduler with a field that reaches it.
TEST_F(Providers, HandTheSchedulerNoFieldThatItNeverReads) {
  std::string code;
  for (const char* folder : {"sched", "launcher/controller"}) {
    for (const auto& entry : std::filesystem::directory_iterator(source_root() / folder)) {
      if (entry.path().extension() == ".cpp") code += read_file(entry.path(), mebibyte).value();
    }
  }
  for (const RequestField& field : request_fields())
    EXPECT_NE(code.find("." + field.name + "()"), npos) << field.name;
}

TEST_F(Providers, RefuseToWaitWithoutAQueue) {
  std::vector<proto::Submission> submissions(3);
  submissions[0].mutable_job()->set_held(true);
  submissions[1].mutable_job()->set_not_before(1);
  submissions[2].set_dependencies("afterok:1");
  std::vector<Source> all = sources();
  all.push_back({"a job", Provider::job, {.job_id = "17"}});
  for (Source source : all) {
    for (const proto::Submission& submission : submissions) {
      source.wanted.submission = submission;
      const AllocationResult held = acquire_from(source);
      ASSERT_FALSE(held) << source.name;
      EXPECT_THAT(held.error().message, HasSubstr("hold")) << source.name;
    }
  }
}

// This stops compiling when spec::Resources gains a member. Make each provider honour or refuse it.
TEST_F(Providers, KnowEveryMemberOfTheResources) {
  const spec::Resources wanted{.hosts = {{"n1"}}, .config_file = "a.conf"};
  [[maybe_unused]] const auto& [request, submission, counts_cpus, spares, inherits_nodes,
                                inherits_ranks, hosts, virtual_hosts, config_file, state_directory,
                                job_id, step_name, overlaps, dry_run, is_quiet, busy_timeout,
                                status_if_busy] = wanted;
  ASSERT_EQ(choose_provider(wanted, {}), Provider::host_list);
  EXPECT_THAT(acquire(Provider::host_list, wanted, {}).error().message,
              HasSubstr("no nodes to choose"));
}

// The plan of a step on all the nodes of a cluster's job. Odd nodes have one GPU, and even ones
// two.
proto::LaunchPlan plan_in_cluster(std::uint32_t nodes) {
  proto::StepGrant grant;
  grant.mutable_credential()->set_secret(std::string(32, 's'));
  grant.mutable_job()->set_id(17);
  for (std::uint32_t i = 0; i < nodes; ++i) {
    proto::NodeAllocation& part = *grant.add_nodes();
    part.set_name(fmt::format("n{}", i + 1));
    part.set_ranks(48);
    store_ranges(CpuSet({0, 96}), *part.mutable_resources()->mutable_cpus());
    store_ranges(CpuSet({0, 1 + i % 2}), *part.mutable_resources()->mutable_gpus());
    *grant.mutable_job()->add_nodes() = part;
    grant.add_endpoints()->set_address(fmt::format("10.0.{}.{}", i / 256, i % 256));
    *grant.add_job_endpoints() = grant.endpoints(static_cast<int>(i));
  }
  HeldAllocation held = allocation_of(grant);
  held.allocation.credential = held.credential;
  spec::JobSpec step{.tasks = {.programs = {{.command = {"a"}}}}};
  spec::add_rank_variables(step.tasks.options, {{"CPUS", proto::RankVariable::HOST_CPUS}});
  const spec::Placement placement = spec::place_ranks(step, held.allocation).value();
  return spec::make_plan(step, held.allocation, spec::make_world(held.allocation, placement, {}),
                         {});
}

TEST(ClusterPlan, GrowsOnlyByTheTableThatTheTreeDivides) {
  proto::LaunchPlan small = plan_in_cluster(10);
  proto::LaunchPlan large = plan_in_cluster(6000);
  EXPECT_EQ(spec::host_in(large, HostId{5999}).endpoint().node(), "n6000");
  EXPECT_EQ(spec::host_in(large, HostId{5999}).gpus(), 2U);
  EXPECT_EQ(spec::host_in(large, HostId{5998}).gpus(), 1U);
  EXPECT_LT(spec::host_in(large, HostId{5999}).ByteSizeLong(), 50U);
  small.clear_hosts();
  large.clear_hosts();
  EXPECT_LT(large.ByteSizeLong(), small.ByteSizeLong() + 20);  // Its numbers have more digits.
}

// Such as "n1:2 n2:1 + n3:2", or else the error.
std::string slots_and_spares(const AllocationResult& held) {
  if (!held) return held.error().message;
  const auto list = [](const std::vector<spec::Node>& nodes) {
    std::vector<std::string> entries;
    entries.reserve(nodes.size());
    for (const spec::Node& node : nodes)
      entries.push_back(fmt::format("{}:{}", node.name, node.slots.value_or(0)));
    return join(entries, " ");
  };
  const spec::Allocation& given = held->allocation;
  for (const spec::Node& spare : given.spares)
    EXPECT_EQ(std::ranges::count(given.spawn_nodes, spare.name, &spec::Node::name), 0);
  return fmt::format("{} + {}", list(given.nodes), list(given.spares));
}

TEST_F(Providers, KeepTheLastHostAsASpareThatCanReplaceAny) {
  for (const bool counts_cpus : {false, true}) {
    for (Source source : sources()) {
      SCOPED_TRACE(source.name);
      source.wanted.spares = 1;
      source.wanted.counts_cpus = counts_cpus;
      Request& request = source.wanted.request;
      request.set_ranks(3);
      request.set_min_nodes(2);
      request.set_max_nodes(3);
      if (source.provider == Provider::this_machine) {
        EXPECT_THAT(slots_and_spares(acquire_from(source)), testing::HasSubstr("the only host"));
        continue;
      }
      EXPECT_EQ(slots_and_spares(acquire_from(source)), "n1:2 n2:1 + n3:2");
      request.set_min_nodes(3);
      EXPECT_THAT(slots_and_spares(acquire_from(source)), testing::HasSubstr("-N or --spares"));
    }
  }
}

TEST_F(Providers, KeepNoRequiredHostIdleWhileAnotherWillDo) {
  Source source = sources().at(3);
  source.wanted.spares = 1;
  source.wanted.request.set_required_hosts("n[2-3]");
  EXPECT_EQ(slots_and_spares(acquire_from(source)), "n2:1 + n3:1");
  source.wanted.request.set_min_nodes(2);
  EXPECT_EQ(slots_and_spares(acquire_from(source)), "n2:1 n3:1 + n1:1");
}

}  // namespace
}  // namespace ramify::resources
