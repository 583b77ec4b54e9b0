#include "launcher/cmd/paged_call.h"

#include <map>
#include <utility>

#include "launcher/cmd/cluster_command.h"

namespace ramify::cmd {
namespace {

using EntriesByRun = std::map<std::pair<std::uint32_t, std::uint32_t>, proto::Listing::Entry>;

// A run with many steps comes on several pages, each time with the next of them. The controller of
// release 0.1.0 repeats a job that is named twice.
void add_page(EntriesByRun& entries, proto::Listing& listing) {
  EntriesByRun page;
  for (proto::Listing::Entry& entry : *listing.mutable_jobs())
    page.try_emplace({entry.job().id(), entry.job().restarts()}, std::move(entry));
  entries.merge(page);
  for (const auto& [run, more] : page) {
    entries[run].mutable_ended_steps()->MergeFrom(more.ended_steps());
    entries[run].mutable_job()->mutable_steps()->MergeFrom(more.job().steps());
  }
}

}  // namespace

// Each page has a connection of its own, since a reader may block for long on its output.
Result<int> for_each_page(const client::StateDirectory& directory, proto::RpcRequest request,
                          const std::function<int(proto::RpcResponse&)>& read) {
  request.mutable_page();
  for (;;) {
    auto response = call_controller(directory, request);
    if (!response) return fail(response.error());
    const int status = read(*response);
    if (status != 0 || !response->has_next_page()) return status;
    *request.mutable_page() = response->next_page();
  }
}

Result<int> for_each_job_batch(const client::StateDirectory& directory,
                               const proto::JobSelection& selection,
                               const std::function<int(JobBatch)>& read) {
  proto::RpcRequest request;
  *request.mutable_list_jobs() = selection;
  EntriesByRun entries;
  return for_each_page(directory, std::move(request), [&](proto::RpcResponse& response) {
    add_page(entries, *response.mutable_listing());
    const auto& pruned = response.listing().pruned_jobs();
    JobBatch batch{.pruned_jobs = {pruned.begin(), pruned.end()}};
    if (response.has_next_page()) batch.next_job = response.next_page().job();
    const auto end = batch.next_job ? entries.lower_bound({*batch.next_job, 0}) : entries.end();
    while (entries.begin() != end)
      batch.entries.push_back(std::move(entries.extract(entries.begin()).mapped()));
    return read(std::move(batch));
  });
}

}  // namespace ramify::cmd
