#include "launcher/cmd/doctor/problem.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::cmd::doctor {
namespace {

constexpr std::size_t max_hosts_named_singly = 3;

// "(6 pass)".
std::string passing_counts(const RankCountSearch::Failure& failure) {
  std::vector<std::string> counts;
  if (failure.ranks > 1) counts.push_back(std::to_string(failure.ranks - 1));
  for (const std::uint32_t ranks : failure.larger_that_pass)
    counts.push_back(std::to_string(ranks));
  if (counts.empty()) return "";
  return fmt::format(" ({} {})", list_of(counts), counts == HostNames{"1"} ? "passes" : "pass");
}

// "SIGSEGV with 7 ranks or more (6 pass)".
std::string describe_failure(const RankCountSearch::Failure& failure, std::string_view where = "") {
  using Kind = TestResult::Kind;
  const TestResult& result = failure.result;
  const bool spares_none = failure.ranks == 1 && failure.top_fails;
  const bool is_of_the_process = result.kind == Kind::signal || result.kind == Kind::exit;
  if (result.kind == Kind::singletons || (spares_none && !is_of_the_process)) return result.symptom;
  const std::string with =
      fmt::format("{}{} with {}", result.symptom, result.kind == Kind::other ? "," : "",
                  count_of(failure.ranks, "rank"));
  if (failure.is_intermittent) return fmt::format("{}{}, but not every time", with, where);
  return fmt::format("{}{}{}{}", with,
                     failure.top_fails && failure.larger_that_pass.empty() ? " or more" : "", where,
                     passing_counts(failure));
}

std::string_view what_is_fine(Layer layer) {
  switch (layer) {
    case Layer::reach: return "";
    case Layer::survey: return ", while reading its hardware and limits; 'true' runs there";
    case Layer::start: return ", running only 'true'";
    case Layer::pmi: return ", in PMI-1 with no MPI; ranks start";
    case Layer::pmix: return ", in PMIx with no MPI; ranks start, and PMI-1 is fine";
    case Layer::network: return ", while connecting to other hosts; the launcher and PMI are fine";
    case Layer::mpi:
    case Layer::libraries: return "; the launcher and PMI are fine";
  }
  return "";
}

std::string_view suspect_if_all_fail(Layer layer) {
  if (layer == Layer::mpi) return "the program or its MPI";
  return layer == Layer::reach ? "ssh or how Ramify is installed" : "Ramify or your environment";
}

}  // namespace

std::vector<Problem> problems_on_hosts(Layer layer, std::span<const HostFailure> failures,
                                       std::size_t tried) {
  std::vector<std::pair<std::string, std::vector<const HostFailure*>>> alike;
  for (const HostFailure& each : failures) {
    std::string text = describe_failure(each.failure).append(what_is_fine(layer));
    auto group = std::ranges::find(alike, text, [](const auto& known) { return known.first; });
    if (group == alike.end()) group = alike.insert(group, {std::move(text), {}});
    group->second.push_back(&each);
  }

  std::vector<Problem> problems;
  for (const auto& [text, members] : alike) {
    const bool is_everyone = tried > 1 && members.size() == tried;
    const bool is_shared = is_everyone || members.size() > max_hosts_named_singly;
    for (const HostFailure* member : std::span(members).first(is_shared ? 1 : members.size())) {
      HostNames hosts{member->host};
      for (std::size_t i = 1; is_shared && i < members.size(); ++i)
        hosts.push_back(members[i]->host);
      std::string summary = is_everyone
                                ? fmt::format("{}: {}. They all fail alike, so suspect {}",
                                              fold_hosts(hosts), text, suspect_if_all_fail(layer))
                                : fmt::format("{}: {}", fold_hosts(hosts), text);
      problems.push_back({layer, std::move(hosts), !is_everyone, std::move(summary),
                          member->failure.ranks, member->failure.result});
    }
  }
  return problems;
}

Problem problem_across_hosts(Layer layer, const FaultIsolation& isolation,
                             const RankCountSearch::Failure& failure, TestResult result) {
  using Kind = FaultIsolation::Kind;
  RankCountSearch::Failure seen = failure;
  seen.result = result;
  std::string who = list_of(isolation.blamed) + " together";
  if (isolation.kind == Kind::one_host) who = isolation.blamed.front() + " with other hosts";
  if (isolation.kind == Kind::any_two) who = "any two hosts together";
  if (isolation.kind == Kind::group) who = fold_hosts(isolation.blamed) + " together";
  std::string summary = fmt::format("{}: {}{}. Each host works alone", who,
                                    describe_failure(seen, " on each"), what_is_fine(layer));
  if (isolation.kind == Kind::any_two && layer == Layer::mpi)
    summary += ", so suspect the program or the network that its MPI chooses";
  const bool blames_hosts = isolation.kind == Kind::one_host || isolation.kind == Kind::pair;
  return {layer, isolation.blamed, blames_hosts, summary, failure.ranks, std::move(result)};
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
