#include "launcher/cmd/slurm/query.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <thread>
#include <utility>

#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/paged_call.h"
#include "launcher/cmd/slurm/json.h"
#include "launcher/cmd/slurm/slurm_errors.h"
#include "launcher/cmd/slurm/time_format.h"

namespace ramify::cmd::slurm {

Result<proto::RpcResponse> Query::call(proto::RpcRequest request) const {
  return call_controller({std::nullopt, caller.environment}, std::move(request));
}

Result<proto::Listing> Query::list_nodes() const {
  proto::RpcRequest request;
  request.mutable_list_nodes();
  auto response = call(request);
  if (!response) return fail(response.error());
  if (response->listing().settings().empty()) {
    return fail(
        "the controller is an older Ramify's. 'ramify reload' moves the cluster to this one");
  }
  return std::move(*response->mutable_listing());
}

Result<std::vector<Entry>> Query::list_jobs(const proto::JobSelection& selection) const {
  std::vector<Entry> jobs;
  const auto read =
      for_each_job_batch({std::nullopt, caller.environment}, selection, [&](JobBatch batch) {
        std::ranges::move(batch.entries, std::back_inserter(jobs));
        return 0;
      });
  // Some pollers match the name of Slurm's function too.
  if (!read) return fail("slurm_load_jobs error: {}", with_slurms_phrase(read.error()).message);
  return jobs;
}

TableLayout Query::read_layout(FieldNames fields, std::string_view default_format,
                               std::string_view default_keys) {
  TableLayout layout{.fields = std::move(fields), .has_heading = !options.has("noheader")};
  const auto read = [&](QueryOption option, std::string_view by_default, const auto& parser) {
    const QueryOptions::Setting given{option, options.text_or(option, std::string(by_default))};
    const auto parse = [&](std::string_view text) { return parser(text, layout.fields); };
    return options.parse(given, parse).value_or(typename decltype(parse(""))::value_type());
  };
  layout.columns = options.overrides("Format", "format")
                       ? read("Format", "", parse_field_list)
                       : read("format", default_format, parse_format);
  layout.sort_keys = read("sort", default_keys, parse_sort_keys);
  return layout;
}

std::optional<int> Query::print_lists(const FieldNames& fields, std::string_view states) const {
  if (options.has("helpformat")) return print(list_letters(fields));
  if (options.has("helpFormat")) return print(list_names(fields));
  if (options.has("helpstate")) return print(states);
  return std::nullopt;
}

Result<int> Query::repeat(const std::function<Result<int>()>& print_once) {
  const std::chrono::seconds interval(options.count("iterate", INT32_MAX));
  options.check("json", check_data_parser(options.text_or("json")));
  if (const auto status = options.exit_early()) return *status;
  const bool shows_date = (options.has("long") || options.has("iterate")) &&
                          !options.has("noheader") && !options.has("json");
  for (;; std::this_thread::sleep_for(interval)) {
    const sched::Time now = client::wall_clock();
    if (shows_date && print(format_timestamp(now, "%a %b %d %T %Y\n", now)) != 0)
      return status::own_failure;
    Result<int> printed = print_once();
    if (!printed || *printed != 0 || !options.has("iterate")) return printed;
    if (print("\n") != 0) return status::own_failure;
  }
}

}  // namespace ramify::cmd::slurm
