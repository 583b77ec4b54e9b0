#include "launcher/cmd/slurm/job_filter.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/host_list.h"

namespace ramify::cmd::slurm {

using proto::Job;

JobFilter::JobFilter(QueryOptions& options, Case names_case) {
  add_list(options, "name", names_case, [](const Job& job) { return job.name(); });
  add_list(options, "account", names_case, [](const Job& job) { return job.metadata().account(); });
  add_list(options, "qos", names_case, [](const Job& job) { return job.metadata().qos(); });
  add_list(options, "wckey", Case::exact, [](const Job& job) { return job.metadata().wckey(); });
  add_list(options, "partition", Case::exact, [](const Job& job) { return job.partition(); });
  add_list(options, "reservation", Case::exact,
           [](const Job& job) { return job.request().reservation(); });
  add_owner(options);
  add_states(options);
  if (options.has("licenses")) {
    conditions_.emplace_back([wanted = options.list("licenses")](const Job& job) {
      return std::ranges::any_of(words(job.metadata().licenses(), ","), [&](std::string_view item) {
        return std::ranges::count(wanted, item.substr(0, item.find(':'))) > 0;
      });
    });
  }
  if (const auto names = options.read("nodelist", expand_hosts)) {
    conditions_.emplace_back([hosts = std::set(names->begin(), names->end())](const Job& job) {
      return std::ranges::any_of(job.nodes(),
                                 [&](const auto& node) { return hosts.contains(node.name()); });
    });
  }
}

bool JobFilter::matches(const Job& job) const {
  return std::ranges::all_of(conditions_, [&](const Condition& holds) { return holds(job); });
}

void JobFilter::add_list(const QueryOptions& options, QueryOption option, Case its_case,
                         TextOf text_of) {
  if (!options.has(option)) return;
  const auto normal = [its_case](const std::string& text) {
    return its_case == Case::ignored ? lowercase(text) : text;
  };
  std::set<std::string> wanted{normal(options.text_or(option))};  // A name may hold a comma.
  for (const std::string& item : options.list(option)) wanted.insert(normal(item));
  wanted.erase("");
  conditions_.emplace_back([=](const Job& job) { return wanted.contains(normal(text_of(job))); });
}

// All jobs are the caller's.
void JobFilter::add_owner(const QueryOptions& options) {
  const bool names_own_id = std::ranges::count(options.list("user"), std::to_string(getuid())) > 0;
  if (options.has("notme")) {
    conditions_.emplace_back([](const Job&) { return false; });
  } else if (names_own_id || options.overrides("me", "user")) {
    conditions_.emplace_back([](const Job&) { return true; });
  } else {
    add_list(options, "user", Case::exact, client::user_of);
  }
}

void JobFilter::add_states(QueryOptions& options) {
  const auto states = options.read("states", parse_job_states);
  if (!states) return;
  conditions_.emplace_back(
      [wanted = *states](const Job& job) { return wanted.contains(slurm_state_of(job)); });
  wants_ended_jobs_ = std::ranges::any_of(*states, [](const std::string& state) {
    proto::JobResult::Kind kind{};
    return proto::JobResult::Kind_Parse(state, &kind);
  });
}

}  // namespace ramify::cmd::slurm
