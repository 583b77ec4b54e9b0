#include "launcher/cmd/doctor/problem.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::cmd::doctor {
namespace {

constexpr std::size_t max_hosts_named_singly = 3;

// Returns text such as " (6 pass)".
std::string passing_counts(const RankCountSearch::Failure& failure) {
  std::vector<std::string> counts;
  if (failure.ranks > 1) counts.push_back(std::to_string(failure.ranks - 1));
  for (const std::uint32_t ranks : failure.larger_that_pass)
    counts.push_back(std::to_string(ranks));
  if (counts.empty()) return "";
  return fmt::format(" ({} {})", list_of(counts),
                     failure.ranks == 2 && counts.size() == 1 ? "passes" : "pass");
}

// Returns text such as "SIGSEGV with 7 ranks or more (6 pass)".
std::string describe_failure(const RankCountSearch::Failure& failure, std::string_view where = "") {
  using Kind = TestResult::Kind;
  const TestResult& result = failure.result;
  const bool always_fails = failure.ranks == 1 && failure.top_fails;
  const bool is_crash = result.kind == Kind::signal || result.kind == Kind::exit;
  if (result.kind == Kind::singletons || (always_fails && !is_crash)) return result.symptom;
  const std::string with =
      fmt::format("{}{} with {}", result.symptom, result.kind == Kind::other ? "," : "",
                  count_of(failure.ranks, "rank"));
  if (failure.is_intermittent) return fmt::format("{}{}, but not every time", with, where);
  return fmt::format("{}{}{}{}", with,
                     failure.top_fails && failure.larger_that_pass.empty() ? " or more" : "", where,
                     passing_counts(failure));
}

std::string_view suspect_if_all_fail(Layer layer) {
  if (layer == Layer::mpi) return "the program or its MPI";
  return layer == Layer::reach ? "ssh or how Ramify is installed" : "Ramify or your environment";
}

}  // namespace

std::vector<Problem> problems_on_hosts(Layer layer, std::span<const HostFailure> failures,
                                       std::size_t tried) {
  // The hosts of each summary, in the order in which the summaries first appear.
  std::vector<std::pair<std::string, std::vector<HostFailure>>> groups;
  for (const HostFailure& each : failures) {
    std::string text = describe_failure(each.failure).append(info_of(layer).context);
    auto group = std::ranges::find(groups, text, [](const auto& known) { return known.first; });
    if (group == groups.end()) group = groups.insert(group, {std::move(text), {}});
    group->second.push_back(each);
  }

  std::vector<Problem> problems;
  for (auto& [text, members] : groups) {
    const bool is_everyone = tried > 1 && members.size() == tried;
    const bool is_shared = is_everyone || members.size() > max_hosts_named_singly;
    if (is_everyone)
      text.append(". They all fail alike, so suspect ").append(suspect_if_all_fail(layer));
    for (const auto& [host, failure] : members) {
      if (!is_shared || host == members.front().host)
        problems.push_back({layer, {}, !is_everyone, text, failure.ranks, failure.result});
      problems.back().hosts.push_back(host);
    }
  }
  for (Problem& each : problems) each.summary.insert(0, fold_hosts(each.hosts) + ": ");
  return problems;
}

Problem problem_across_hosts(Layer layer, const FaultIsolation& isolation,
                             const RankCountSearch::Failure& failure) {
  using Kind = FaultIsolation::Kind;
  std::string who = list_of(isolation.blamed) + " together";
  if (isolation.kind == Kind::one_host) who = isolation.blamed.front() + " with other hosts";
  if (isolation.kind == Kind::any_two) who = "any two hosts together";
  if (isolation.kind == Kind::group) who = fold_hosts(isolation.blamed) + " together";
  std::string summary = fmt::format("{}: {}{}. Each host works alone", who,
                                    describe_failure(failure, " on each"), info_of(layer).context);
  if (isolation.kind == Kind::any_two && layer == Layer::mpi)
    summary += ", so suspect the program or the network that its MPI chooses";
  const bool blames_hosts = isolation.kind == Kind::one_host || isolation.kind == Kind::pair;
  return {layer, isolation.blamed, blames_hosts, summary, failure.ranks, failure.result};
}

Problem connectivity_problem(const ConnectivityFault& fault, std::string command) {
  using Kind = FaultIsolation::Kind;
  const auto& [kind, blamed, failing_set] = fault.isolation;
  std::string text = fmt::format("{}: cannot reach each other", list_of(blamed));
  if (kind == Kind::any_two) {
    text = fold_hosts(blamed) + ": cannot reach each other";
  } else if (kind == Kind::one_host) {
    const bool only_dials = fault.is_one_way && failing_set.back() == blamed.front();
    text = fmt::format("{}: {} the other hosts", blamed.front(),
                       only_dials ? "cannot be reached by" : "cannot reach");
  } else if (fault.is_one_way) {
    text = fmt::format("{}: {} cannot reach {}", list_of(blamed), failing_set[0], failing_set[1]);
  }
  return {.layer = Layer::network,
          .hosts = blamed,
          .blames_hosts = kind != Kind::any_two,
          .summary = fmt::format("{} over TCP ({}); the launcher and PMI are fine. Check firewalls "
                                 "and routes",
                                 text, fault.cause),
          .result = {.kind = TestResult::Kind::unreachable,
                     .symptom = fault.cause,
                     .command = std::move(command)}};
}

}  // namespace ramify::cmd::doctor
