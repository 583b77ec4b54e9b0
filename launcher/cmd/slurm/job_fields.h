#pragma once

#include "launcher/client/job_record.h"
#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/query_option_tables.h"
#include "launcher/spec/invocation_context.h"

// A cluster's jobs in Slurm's words.
namespace ramify::cmd::slurm {

using Entry = proto::Listing::Entry;

Result<proto::Listing> fetch_jobs(proto::JobSelection selection,
                                  const spec::InvocationContext& caller);
Result<proto::Listing> fetch_nodes(const spec::InvocationContext& caller);

// `absent` stands for what was never given.
FieldValues values_of(const Entry& entry, const std::string& absent = "(null)");
// What differs for one of its steps.
// The script of a job that has started.
proto::JobStep batch_step_of(const proto::Job& job);
FieldValues values_of_step(const Entry& entry, const proto::JobStep& step, const std::string& name);

// Keeps the jobs that these options, as far as the command has them, ask for: name, partition,
// states or state, user, account, qos and nodelist.
void filter_jobs(QueryOptions& options, std::vector<Entry>& jobs);

// What a long listing begins with.
std::string date_line(const QueryOptions& options);
// "5:00", "1:00:00", "2-03:00:00".
std::string format_briefly(Duration time);

}  // namespace ramify::cmd::slurm
