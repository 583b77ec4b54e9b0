#include <fmt/format.h>

#include <algorithm>
#include <limits>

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

// Runs the pass as it would go if the job were withdrawn, and submitted anew with this priority.
Pass pass_until_resubmitted(const SchedulerInput& input, std::size_t index, std::int32_t priority) {
  Pass pass(input, PassMode::starts_only);
  for (std::size_t i = 0; i < input.queue.size() && input.queue[i].priority >= priority; ++i) {
    if (i != index) pass.decide(input.queue[i]);
  }
  return pass;
}

class SuggestionSearch {
 public:
  SuggestionSearch(const SchedulerInput& input, std::size_t index)
      : input_(input),
        job_(input.queue[index]),
        request_(job_.resolved->request),
        pass_(pass_until_resubmitted(input, index, job_.priority)) {}

  void try_smaller() {
    const TimeLimit limit = job_.resolved->time_limit;
    // The room in front of a planned job shrinks while the user reads.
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
    lower_count("-n", request_.ranks(), &Request::set_ranks);
    lower_count("--ranks-per-node", request_.ranks_per_node(), &Request::set_ranks_per_node);
    lower_count("-c", request_.cpus_per_rank(), &Request::set_cpus_per_rank);
    lower_count("--gpus-per-node", request_.gpus_per_node(), &Request::set_gpus_per_node);
    lower_count("--gpus-per-rank", request_.gpus_per_rank(), &Request::set_gpus_per_rank);
    lower_size("--mem", request_.memory_per_node(), &Request::set_memory_per_node);
    lower_size("--mem-per-cpu", request_.memory_per_cpu(), &Request::set_memory_per_cpu);
    lower_size("--mem-per-gpu", request_.memory_per_gpu(), &Request::set_memory_per_gpu);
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
      request.set_constraint(fmt::to_string(fmt::join(rest, "&")));
      one_is_enough |=
          add_if_starts(loss_of_term, "with -C " + quote(request.constraint()), request);
    }
    if (!conditions.empty() && !one_is_enough) drop("-C", &Request::clear_constraint);
  }

  void try_elsewhere() {
    for (const Partition& partition : input_.inventory.partitions()) {
      Request request = request_;
      request.set_partition(partition.name);
      if (&partition != job_.resolved->partition) {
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
        Pass(input_).place_now(*job_.resolved)) {
      const std::int32_t top = highest + 1;
      found_.push_back({loss_of_fairness, {fmt::format("with --priority {}", top), request_, top}});
    }
  }

  std::vector<Suggestion> best_first() && {
    std::vector<Suggestion> suggestions;
    while (!found_.empty()) {
      const auto least = std::ranges::min_element(found_, {}, &Scored::loss);
      suggestions.push_back(std::move(least->suggestion));
      found_.erase(least);
    }
    return suggestions;
  }

 private:
  struct Scored {
    double loss;
    Suggestion suggestion;
  };

  bool starts(const Request& request) const {
    const auto resolved = resolve_request(input_.inventory, request, input_.reservations);
    return resolved && pass_.place_now(*resolved);
  }

  bool add_if_starts(double loss, std::string change, const Request& request) {
    if (!starts(request)) return false;
    found_.push_back({loss, {std::move(change), request, job_.priority}});
    return true;
  }

  void drop(std::string_view option, void (Request::*clear)()) {
    Request request = request_;
    (request.*clear)();
    add_if_starts(1, fmt::format("without {}", option), request);
  }

  // Finds the largest amount below the present one with which the job starts. One that is too
  // small for the rest of the request counts as starting, so that the search goes higher.
  template <class Set, class Spell>
  void lower(std::uint64_t present, const Set& set, const Spell& format, Duration slack = {}) {
    Request request = request_;
    std::uint64_t amount = 0;
    for (std::uint64_t step = std::bit_floor(present); step > 0; step /= 2) {
      if (amount + step >= present) continue;
      set(request, amount + step);
      auto resolved = resolve_request(input_.inventory, request, input_.reservations);
      if (resolved && resolved->time_limit) *resolved->time_limit += slack;
      if (!resolved || pass_.place_now(*resolved)) amount += step;
    }
    if (amount == 0) return;
    set(request, amount);
    add_if_starts(1 - static_cast<double>(amount) / static_cast<double>(present),
                  "with " + format(amount), request);
  }

  void lower_count(std::string_view option, std::uint32_t present,
                   void (Request::*set)(std::uint32_t)) {
    lower(
        present,
        [&](Request& request, std::uint64_t count) {
          (request.*set)(static_cast<std::uint32_t>(count));
        },
        [&](std::uint64_t count) { return fmt::format("{} {}", option, count); });
  }

  void lower_size(std::string_view option, std::uint64_t present,
                  void (Request::*set)(std::uint64_t)) {
    lower(
        present / mebibyte,
        [&](Request& request, std::uint64_t size) { (request.*set)(size * mebibyte); },
        [&](std::uint64_t size) {
          return fmt::format("{} {}", option, format_size_option(size * mebibyte));
        });
  }

  const SchedulerInput& input_;
  const PendingJob& job_;
  const Request& request_;
  Pass pass_;
  std::vector<Scored> found_;
};

}  // namespace

std::vector<Suggestion> suggest(const SchedulerInput& input, std::size_t index) {
  SuggestionSearch search(input, index);
  search.try_smaller();
  search.try_looser();
  search.try_elsewhere();
  return std::move(search).best_first();
}

}  // namespace ramify::sched
