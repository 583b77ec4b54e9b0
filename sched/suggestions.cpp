#include <algorithm>
#include <limits>
#include <map>

#include "base/size.h"
#include "base/text.h"
#include "sched/constraint.h"
#include "sched/explanation.h"
#include "sched/pass.h"

namespace ramify::sched {
namespace {

using namespace std::chrono_literals;

// How much of the request a change gives up. A smaller amount of something scores below 1.
constexpr double loss_of_term = 0.9;
constexpr double loss_of_partition = 1.1;
constexpr double loss_of_fairness = 1.2;

constexpr Duration resubmit_delay = 10s;
constexpr std::uint64_t minutes_in_a_week = std::uint64_t{7} * 24 * 60;

std::uint32_t tier_of(const PendingJob& job) { return job.resolved->partition->priority_tier; }

// Runs the pass as it would go if the job were withdrawn, and submitted anew.
Pass pass_until_resubmitted(const SchedulerInput& input, std::size_t index) {
  const auto rank_of = [&](std::size_t i) {
    return std::pair(tier_of(input.queue[i]), input.queue[i].priority);
  };
  Pass pass(input, PassMode::starts_only);
  for (std::size_t i = 0; i < input.queue.size() && rank_of(i) >= rank_of(index); ++i) {
    if (i != index) pass.decide(input.queue[i]);
  }
  return pass;
}

// Tries changes to a pending request, and collects those with which it would start now.
class SuggestionSearch {
 public:
  SuggestionSearch(const SchedulerInput& input, std::size_t index)
      : input_(input),
        job_(input.queue[index]),
        request_(job_.resolved->request),
        pass_(pass_until_resubmitted(input, index)) {}

  void try_smaller() {
    const TimeLimit limit = job_.resolved->time_limit;
    // The gap before a planned job shrinks while the user resubmits, so the limit leaves some
    // slack.
    const auto set_minutes = [](Request& request, std::uint64_t minutes) {
      request.set_time_limit_ms(minutes * Duration(1min).count());
    };
    lower(
        limit ? std::chrono::ceil<std::chrono::minutes>(*limit).count() : minutes_in_a_week,
        set_minutes,
        [](std::uint64_t minutes) { return "--time " + format_duration(minutes * 1min); },
        resubmit_delay);

    lower(
        request_.min_nodes(),
        [](Request& request, std::uint64_t nodes) {
          request.set_min_nodes(static_cast<std::uint32_t>(nodes));
          request.clear_max_nodes();
        },
        [](std::uint64_t nodes) { return fmt::format("-N {}", nodes); });
    lower_option("-n", request_.ranks(), &Request::set_ranks);
    lower_option("--ranks-per-node", request_.ranks_per_node(), &Request::set_ranks_per_node);
    lower_option("-c", request_.cpus_per_rank(), &Request::set_cpus_per_rank);
    lower_option("--gpus-per-node", request_.gpus_per_node(), &Request::set_gpus_per_node);
    lower_option("--gpus-per-rank", request_.gpus_per_rank(), &Request::set_gpus_per_rank);
    lower_option("--mem", request_.memory_per_node(), &Request::set_memory_per_node, mebibyte);
    lower_option("--mem-per-cpu", request_.memory_per_cpu(), &Request::set_memory_per_cpu,
                 mebibyte);
    lower_option("--mem-per-gpu", request_.memory_per_gpu(), &Request::set_memory_per_gpu,
                 mebibyte);
  }

  void try_looser() {
    if (request_.exclusive()) drop("--exclusive", &Request::clear_exclusive);
    if (!request_.required_hosts().empty()) drop("--nodelist", &Request::clear_required_hosts);
    if (!request_.excluded_hosts().empty()) drop("--exclude", &Request::clear_excluded_hosts);
    if (!request_.reservation().empty()) drop("--reservation", &Request::clear_reservation);

    const auto conditions = format_conditions(parse_constraint(request_.constraint()).value());
    bool one_is_enough = false;
    for (std::size_t i = 0; conditions.size() > 1 && i < std::min(conditions.size(), max_counts);
         ++i) {
      std::vector<std::string> rest = conditions;
      rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(i));
      Request request = request_;
      request.set_constraint(join(rest, "&"));
      one_is_enough |=
          add_if_starts(loss_of_term, "with -C " + quote(request.constraint()), request);
    }
    if (!conditions.empty() && !one_is_enough) drop("-C", &Request::clear_constraint);
  }

  void try_elsewhere() {
    for (const Partition& partition : input_.inventory.partitions()) {
      Request request = request_;
      request.set_partition(partition.name);
      if (&partition != job_.resolved->partition && partition.state == Partition::State::up &&
          partition.priority_tier >= tier_of(job_)) {
        add_if_starts(loss_of_partition, "with -p " + partition.name, request);
      }
    }
    for (const Reservation& reservation : input_.reservations) {
      Request request = request_;
      request.set_reservation(reservation.name);
      add_if_starts(loss_of_partition, "with --reservation " + reservation.name, request);
    }
    const std::int32_t highest = input_.queue.front().priority;
    if (highest < std::numeric_limits<std::int32_t>::max() &&
        tier_of(input_.queue.front()) == tier_of(job_) &&
        Pass(input_).can_start_now(*job_.resolved)) {
      const std::int32_t top = highest + 1;
      by_loss_.emplace(loss_of_fairness,
                       Suggestion{fmt::format("with --priority {}", top), request_, top});
    }
  }

  std::vector<Suggestion> best_first() const {
    std::vector<Suggestion> suggestions;
    for (const auto& [loss, suggestion] : by_loss_) suggestions.push_back(suggestion);
    return suggestions;
  }

 private:
  bool add_if_starts(double loss, std::string change, const Request& request) {
    const auto resolved = resolve_request(input_.inventory, request, input_.reservations);
    if (!resolved || !pass_.can_start_now(*resolved)) return false;
    by_loss_.emplace(loss, Suggestion{std::move(change), request, job_.priority});
    return true;
  }

  void drop(std::string_view option, void (Request::*clear)()) {
    Request request = request_;
    (request.*clear)();
    add_if_starts(1, fmt::format("without {}", option), request);
  }

  // Finds the largest amount below the present one with which the job starts. An amount too
  // small for the rest of the request counts as starting, so that the search goes higher.
  template <class Set, class Format>
  void lower(std::uint64_t present, const Set& set, const Format& format, Duration slack = {}) {
    Request request = request_;
    std::uint64_t amount = 0;
    for (std::uint64_t step = std::bit_floor(present); step > 0; step /= 2) {
      if (amount + step >= present) continue;
      set(request, amount + step);
      auto resolved = resolve_request(input_.inventory, request, input_.reservations);
      if (resolved && resolved->time_limit) *resolved->time_limit += slack;
      if (!resolved || pass_.can_start_now(*resolved)) amount += step;
    }
    if (amount == 0) return;
    set(request, amount);
    add_if_starts(1 - static_cast<double>(amount) / static_cast<double>(present),
                  "with " + format(amount), request);
  }

  // `unit` is 1 for a count, and a mebibyte for a size.
  template <class Number>
  void lower_option(std::string_view option, Number present, void (Request::*set)(Number),
                    std::uint64_t unit = 1) {
    lower(
        present / unit,
        [&](Request& request, std::uint64_t amount) {
          (request.*set)(static_cast<Number>(amount * unit));
        },
        [&](std::uint64_t amount) {
          return fmt::format("{} {}", option,
                             unit > 1 ? format_size_option(amount * unit) : std::to_string(amount));
        });
  }

  const SchedulerInput& input_;
  const PendingJob& job_;
  const Request& request_;
  Pass pass_;
  std::multimap<double, Suggestion> by_loss_;
};

}  // namespace

std::vector<Suggestion> suggest(const SchedulerInput& input, std::size_t index) {
  SuggestionSearch search(input, index);
  search.try_smaller();
  search.try_looser();
  search.try_elsewhere();
  return search.best_first();
}

}  // namespace ramify::sched
