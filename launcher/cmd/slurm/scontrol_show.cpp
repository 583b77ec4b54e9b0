#include "launcher/cmd/slurm/scontrol_show.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/environment.h"
#include "base/file.h"
#include "base/host_list.h"
#include "base/size.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/option_table.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/job_json.h"
#include "launcher/cmd/slurm/node_json.h"
#include "launcher/cmd/slurm/records.h"
#include "launcher/cmd/slurm/time_format.h"
#include "launcher/controller/queue.h"
#include "launcher/controller/submission.h"
#include "launcher/spec/job_spec.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

// One "scontrol show SUBJECT NAME". The name is empty if all are to be shown.
class Show {
 public:
  Show(Query& query, std::string name) : query_(query), name_(std::move(name)) {}

  Result<int> jobs() const {
    proto::JobSelection selection;
    if (!name_.empty()) name_jobs(selection, {&name_, 1});
    selection.set_all(name_.empty());
    selection.set_only_recent(name_.empty());
    selection.set_skips_unknown(is_json_);
    const auto entries = query_.list_jobs(selection);
    if (!entries) return fail(entries.error());
    const std::vector<JobRow> rows = rows_of_jobs(*entries, true, now_);
    if (is_json_) return print_json(jobs_json(rows, now_), "scontrol");
    return print_records(rows, "No jobs in the system\n",
                         [&](const JobRow& row) { return job_record(row, with_details_); });
  }

  Result<int> steps() const {
    const Strings names = name_.empty() ? Strings() : Strings{name_};
    proto::JobSelection selection;
    for (const std::string& name : names) selection.add_jobs(name.substr(0, name.find('.')));
    const auto entries = query_.list_jobs(selection);
    if (!entries) return fail(entries.error());
    const std::vector<JobRow> rows = rows_of_steps(*entries, names, now_);
    if (is_json_) return print_json(steps_json(rows, now_), "scontrol");
    if (rows.empty() && !name_.empty())
      return fail("Job step {} not found. 'squeue --steps' lists those that run", name_);
    return print_records(rows, "No job steps in the system\n", step_record);
  }

  Result<int> nodes() const {
    const auto listing = query_.list_nodes();
    if (!listing) return fail(listing.error());
    const auto indexes = find_named(listing->nodes(), "Node", "sinfo", expand_hosts(name_));
    if (!indexes) return fail(indexes.error());
    const auto partitions = partitions_by_node(*listing);
    if (is_json_) {
      return print_list("nodes", *indexes,
                        [&](int i) { return node_json(listing->nodes(i), partitions[i]); });
    }
    return print_records(*indexes, "", [&](int i) {
      return node_record(listing->nodes(i), partitions[i], with_details_);
    });
  }

  Result<int> partitions() const {
    const auto listing = query_.list_nodes();
    if (!listing) return fail(listing.error());
    const auto indexes = find_named(listing->partitions(), "Partition", "sinfo", Strings{name_});
    if (!indexes) return fail(indexes.error());
    const auto group = [&](int i) { return whole_partition(*listing, listing->partitions(i)); };
    if (is_json_)
      return print_list("partitions", *indexes, [&](int i) { return partition_json(group(i)); });
    return print_records(*indexes, "", [&](int i) { return partition_record(group(i)); });
  }

  Result<int> reservations() const {
    const auto listing = query_.list_nodes();
    if (!listing) return fail(listing.error());
    const auto& all = listing->reservations();
    const auto indexes = find_named(all, "Reservation", "'sinfo -T'", Strings{name_});
    if (!indexes) return fail(indexes.error());
    if (is_json_) {
      return print_list("reservations", *indexes,
                        [&](int i) { return reservation_json(*listing, all[i]); });
    }
    return print_records(*indexes, no_reservations,
                         [&](int i) { return reservation_record(*listing, all[i], now_); });
  }

  // Without a cluster, it shows what holds for any.
  Result<int> config() const {
    std::map<std::string, std::string> settings = fixed_settings();
    const auto listing = query_.list_nodes();
    if (listing) {
      for (const auto& [key, value] : listing->settings()) settings[key] = value;
    }
    std::string text = fmt::format("Configuration data as of {}\n",
                                   format_timestamp(client::store_time(now_), ""));
    for (const auto& [key, value] : settings)
      text += fmt::format("{:<23} = {}\n", key, printable(value));
    return print(fmt::format("{}\nSlurmctld(primary) at {} is {}\n", text,
                             spec::ramify_cluster_name, listing ? "UP" : "DOWN"));
  }

  Result<int> licenses() const {
    if (is_json_) return print_json(json_list("licenses", Json::array(), now_), "scontrol");
    return print("No licenses configured in Slurm.\n");
  }

  // Slurm prints nothing for a feature that is not configured.
  Result<int> unconfigured() const {
    return query_.list_nodes().map([](const auto&) { return 0; });
  }

  Result<int> host_names() const {
    return hosts().map([](const Strings& names) { return print(join(names, "\n") + '\n'); });
  }
  Result<int> host_list() const {
    return hosts().map([](const Strings& names) { return print(fold_hosts(names) + '\n'); });
  }
  Result<int> sorted_host_list() const {
    return hosts().map(
        [](const Strings& names) { return print(fold_hosts(sorted_hosts(names)) + '\n'); });
  }

 private:
  static std::map<std::string, std::string> fixed_settings() {
    const auto grace = std::chrono::ceil<std::chrono::seconds>(spec::Policy().grace);
    return {{"AccountingStorageEnforce", "none"},
            {"AccountingStorageTRES", "cpu,mem,node,billing,gres/gpu"},
            {"AccountingStorageType", "accounting_storage/slurmdbd"},  // That is, sacct works.
            {"AccountingStoreFlags", "job_comment"},
            {"ClusterName", std::string(spec::ramify_cluster_name)},
            {"FirstJobId", "1"},
            {"KillWait", fmt::format("{} sec", grace.count())},
            {"Licenses", "(null)"},
            {"MaxArraySize", std::to_string(controller::max_array_tasks)},
            {"MaxJobCount", std::to_string(controller::max_live_jobs)},
            {"MpiDefault", "pmix"},
            {"PreemptMode", "OFF"},
            {"PreemptType", "(null)"},
            {"PriorityType", "priority/basic"},
            {"PrivateData", "none"},
            {"SLURM_VERSION", std::string(imitated_release)},
            {"SchedulerType", "sched/backfill"},
            {"SelectType", "select/cons_tres"},
            {"SelectTypeParameters", "CR_CORE_MEMORY"},
            {"SlurmUser", fmt::format("{}({})", own_user_name(), getuid())}};
  }

  // The indexes of the items with these names, or of all if no name was given.
  template <class Items>
  Result<std::vector<int>> find_named(const Items& items, std::string_view kind,
                                      std::string_view lister, const Result<Strings>& names) const {
    std::vector<int> indexes;
    std::map<std::string_view, int> by_name;
    for (int i = 0; i < items.size(); ++i) {
      by_name[items[i].name()] = i;
      if (name_.empty()) indexes.push_back(i);
    }
    if (name_.empty()) return indexes;
    if (!names) return fail(names.error());
    for (const std::string& name : *names) {
      if (by_name.contains(name)) {
        indexes.push_back(by_name[name]);
      } else if (!is_json_) {
        return fail("{} {} not found. {} lists them", kind, printable(name), lister);
      }
    }
    return indexes;
  }

  template <class Items, class MakeRecord>
  int print_records(const Items& items, std::string_view if_none, MakeRecord record_of) const {
    std::string text(items.empty() ? if_none : "");
    for (const auto& item : items) text += record_of(item).text(query_.options.has("oneliner"));
    return print(text);
  }

  template <class MakeJson>
  Result<int> print_list(const char* key, const std::vector<int>& indexes, MakeJson json_of) const {
    Json list = Json::array();
    for (const int index : indexes) list.push_back(json_of(index));
    return print_json(json_list(key, std::move(list), now_), "scontrol");
  }

  // Expands a list or a file of names, or else the nodes of the caller's job.
  Result<Strings> hosts() const {
    std::string list = name_;
    if (list.starts_with('/')) {
      const auto lines = read_lines(list, 64 * mebibyte);
      if (!lines) return fail(lines.error());
      list = join(words(join(*lines, " ")), ",");
    }
    for (const char* name : {"SLURM_JOB_NODELIST", "SLURM_NODELIST", "RAMIFY_JOB_NODES"}) {
      if (list.empty()) list = spec::value_in(query_.caller.environment, name);
    }
    if (list.empty()) return fail("no hosts were named, and SLURM_JOB_NODELIST is not set");
    return expand_hosts(list);
  }

  Query& query_;
  const std::string name_;
  const bool is_json_ = query_.options.has("json");
  const bool with_details_ = query_.options.has("details");
  const sched::Time now_ = client::wall_clock();
};

struct ShowSubject {
  std::string_view name;
  std::size_t shortest;  // It may be cut down to this many letters.
  Result<int> (Show::*show)() const;
};

constexpr auto show_subjects = std::to_array<ShowSubject>({
    {"burstbuffer", 2, &Show::unconfigured},
    {"config", 1, &Show::config},
    {"federations", 1, &Show::unconfigured},
    {"hostnames", 5, &Show::host_names},
    {"hostlist", 5, &Show::host_list},
    {"hostlistsorted", 9, &Show::sorted_host_list},
    {"jobs", 1, &Show::jobs},
    {"jobid", 1, &Show::jobs},
    {"licenses", 2, &Show::licenses},
    {"nodes", 1, &Show::nodes},
    {"nodename", 1, &Show::nodes},
    {"partitions", 2, &Show::partitions},
    {"partitionname", 2, &Show::partitions},
    {"reservations", 1, &Show::reservations},
    {"reservationname", 1, &Show::reservations},
    {"steps", 2, &Show::steps},
    {"stepid", 2, &Show::steps},
    {"topology", 1, &Show::unconfigured},
});

}  // namespace

Result<int> scontrol_show(Query& query, Words operands) {
  constexpr std::string_view choices =
      "job, step, node, partition, reservation, config, licenses, hostnames, hostlist or "
      "hostlistsorted";
  if (operands.empty()) return fail("say what to show: {}", choices);
  const std::string subject = lowercase(variable_name(operands.front()));  // As in "job=17".
  const std::string name = subject.size() < operands.front().size()
                               ? operands.front().substr(subject.size() + 1)
                               : join(operands.subspan(1), ",");
  for (const auto& [word, shortest, show] : show_subjects) {
    if (subject.size() >= shortest && word.starts_with(subject)) return (Show(query, name).*show)();
  }
  return fail("Ramify's scontrol cannot show {}. It shows {}", quote(subject), choices);
}

}  // namespace ramify::cmd::slurm
